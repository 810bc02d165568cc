# @package _global_
# Needs `pip install mcp-server-time`.
defaults:
  - override /server: stdio
question: On another MCP server, does a renamed and reworded tool still get used correctly?
server:
  command: [mcp-server-time, --local-timezone, UTC]
tasks: time
hydra:
  sweeper:
    params:
      variant: baseline,time_reworded
