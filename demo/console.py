"""`make demo-console`: a real model on the real Console. It chooses a variant on some tasks, and tests it on others.

It ends with what `explain` finds on the held-out tasks, and with the decision.

Settings on the command line are added to both studies.
"""

import sys
from time import strftime

import evalkit
from demo import model_settings, on_local_model
from demo.ollama import SLOTS
from demo.weights import LARGER_MODEL
from evalkit import cli
from evalkit.config.arguments import key_of
from evalkit.tasks import load_tasks

BASELINE, CANDIDATES = "terse", ["python_only", "python_first"]
# These take one line of Python, and no parameter that a candidate hides.
SITUATIONS = ["figure-that-was-rounded", "total-after-a-preview", "typical-order"]


def compare(agent: list[str], own: list[str]) -> int:
    def run(study: str, variants: list[str], *settings: str) -> int:
        ids = ",".join([*(task.id for task in load_tasks(["small"])), *SITUATIONS])
        common = [
            "tasks=[small,situations]",
            f"select.ids=[{ids}]",
            "languages=python",
            "limits.turns=3",
            *agent,
            *settings,
        ]
        common = [each for each in common if key_of(each) not in map(key_of, own)]
        return cli.main([f"study={study}", f"variant={','.join([BASELINE, *variants])}", *common, *own])

    name = strftime("console-%Y%m%d-%H%M%S")
    if status := run(f"{name}-choice", CANDIDATES, "select.split=tune", "repeats=2"):
        return status
    passed = evalkit.load(study=f"{name}-choice").trials.groupby("variant").passed.mean()
    best = max(CANDIDATES, key=lambda variant: passed[f"{variant} languages=python"])
    print(f"\n{best} did best on the tuning tasks. Only the held-out ones can confirm it.\n", flush=True)
    status = run(name, [best], "select.split=holdout", "stop=decided", "repeats=2")
    return status or cli.main(["explain", "--study", name]) or cli.main(["compare", "--study", name])


def main(arguments: list[str], model: str = LARGER_MODEL) -> int:
    def run(address: str) -> int:
        settings = model_settings("model", address, model, temperature=0.3, max_tokens=200)
        return compare(["driver=model", *settings, f"concurrency={SLOTS}"], arguments)

    return on_local_model(run, model)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
