"""`evalkit serve`: a variant as an MCP server in front of the untouched one."""
