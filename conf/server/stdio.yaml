# Any MCP server that a command starts. It runs outside Console's sandbox.
kind: stdio
command: []
