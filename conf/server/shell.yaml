# A sandboxed shell. See docs/servers.md for path, readable and network.
_target_: evalkit.servers.setups.ShellServer
