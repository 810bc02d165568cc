# The real Codex, which you install. It needs model=openai; see docs/clients.md.
_target_: evalkit.drivers.clients.driver.CodexDriver
executable: null        # `codex` on PATH
server_name: null       # as in mcp__NAME__TOOL; null is the server's own
builtin_tools: false    # its shell and file tools, as rivals to the tool under test
defer: true             # false shows the tools up front
max_schema_bytes: null  # past this size Codex drops the parameters' descriptions; null is its default
