"""Tasks: what an agent is asked, with which files, and how its work is judged."""

from evalkit.tasks.checks.evidence import Evidence, Grade
from evalkit.tasks.checks.judging import Judge
from evalkit.tasks.loading import load_tasks
from evalkit.tasks.selection import Selection
from evalkit.tasks.steps import Expectation, Step
from evalkit.tasks.task import Task

__all__ = ["Evidence", "Expectation", "Grade", "Judge", "Selection", "Step", "Task", "load_tasks"]
