# MCP Console, sandboxed. See docs/servers.md for version, executable, python, config and sandbox.
kind: console
