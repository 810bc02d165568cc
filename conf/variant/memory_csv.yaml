# For mcp-server-memory: all of each result, as CSV.
output: {format: csv}
