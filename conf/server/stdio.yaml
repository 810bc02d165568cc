# Any MCP server that a command starts, afresh for each trial and in a sandbox. See docs/servers.md.
_target_: evalkit.servers.stdio.StdioServer
command: []
