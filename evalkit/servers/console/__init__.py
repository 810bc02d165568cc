"""Everything that is particular to MCP Console."""
