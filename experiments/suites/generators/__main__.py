"""`python -m experiments.suites.generators` rewrites the suites' data and prints the answers."""

from pathlib import Path

from . import generate

for task, answer in generate(Path(__file__).parents[1]).items():
    print(f"{task}: {answer}")
