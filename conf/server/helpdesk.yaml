# The example server, evalkit/servers/helpdesk.py.
_target_: evalkit.servers.stdio.StdioServer
command: [python, -c, "from evalkit.servers.helpdesk import serve; serve()"]
