# Any MCP server that a command starts. It runs outside Console's sandbox.
_target_: evalkit.servers.stdio.StdioServer
command: []
