"""Tasks that a model writes from a server's tools. Its replies are only data: no call is executed."""
