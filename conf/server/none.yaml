# No tools at all, to see whether they help. A task may still bring its own.
_target_: evalkit.servers.setups.NoServer
