# The example server, experiments/servers/helpdesk.py, wherever evalkit is installed.
_target_: evalkit.servers.stdio.StdioServer
command:
  - python
  - -c
  - from evalkit.paths import SHIPPED; import runpy; runpy.run_path(f"{SHIPPED}/experiments/servers/helpdesk.py")
