# The real Claude Code, which you install. It needs model=anthropic; see docs/clients.md.
_target_: evalkit.drivers.clients.driver.ClaudeCodeDriver
executable: null        # `claude` on PATH
server_name: null       # as in mcp__NAME__TOOL; null is the server's own
builtin_tools: false    # its shell and file tools, as rivals to the tool under test
defer: true             # false shows the tools up front
