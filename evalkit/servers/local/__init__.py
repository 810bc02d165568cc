"""A server that runs on this host: its command, its code, its Git revisions and what it may see."""
