# For mcp-server-memory: each result in full, as CSV.
output: {format: csv}
