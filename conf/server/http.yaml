# Any MCP server over Streamable HTTP. It may keep state between trials.
_target_: evalkit.servers.http.HttpServer
url: ""
