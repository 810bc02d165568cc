"""One attempt at one trial, from its workspace to its row. Start at `attempt.py`."""
