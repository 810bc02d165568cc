# MCP Console, sandboxed. See docs/servers.md for version, executable, python, config and sandbox.
_target_: evalkit.servers.console.server.ConsoleServer
