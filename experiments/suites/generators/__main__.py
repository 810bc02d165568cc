"""Run `python -m experiments.suites.generators` after changing a generator.

It rewrites the suites' data, and prints the answers to copy into the tasks' checks.
"""

from pathlib import Path

from . import generate

for task, answer in generate(Path(__file__).parents[1]).items():
    print(f"{task}: {answer}")
