# An entry of .mcp.json, or of Claude Desktop's, Cursor's or VS Code's config. See docs/servers.md for file and name.
_target_: evalkit.servers.mcp_json.McpJsonServer
