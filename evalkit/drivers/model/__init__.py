"""A model reads the presentation and solves the task. Start at `driver.py`."""

from evalkit.drivers.model.driver import ModelDriver

__all__ = ["ModelDriver"]
