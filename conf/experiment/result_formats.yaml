# @package _global_
# Needs `npm install --global @modelcontextprotocol/server-memory`.
defaults:
  - override /server: stdio
question: How much smaller are a server's results as CSV, or with only some fields?
server:
  command: [mcp-server-memory]
  set_env: {MEMORY_FILE_PATH: "{workspace}/machines.jsonl"}
tasks: memory
hydra:
  sweeper:
    params:
      variant: baseline,memory_csv,memory_fields
