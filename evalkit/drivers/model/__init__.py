"""A model reads the presentation and solves the task. Start at `driver.py`."""
