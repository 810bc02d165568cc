# A saved list of tools, with no server behind it. The tasks' mocks answer. See docs/backends.md.
_target_: evalkit.servers.mocked.MockedServer
tools: ""
