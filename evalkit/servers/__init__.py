"""Starting MCP servers and calling their tools."""
