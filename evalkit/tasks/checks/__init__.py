"""What a trial must show in order to pass."""
