# Any MCP server over Streamable HTTP. It may keep state between trials.
kind: http
url: ""
