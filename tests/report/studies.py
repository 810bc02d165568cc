"""One study of each kind that a report has to show. Their outcomes are made up."""

import json
from dataclasses import replace
from itertools import product
from random import Random

from benchmarks.large_store import write_store
from evalkit.store.results import load
from evalkit.variants.presentation import Presentation
from tests.support.stores import REPLAY, Study, help_desk, presentation, step

TRACEBACK = "Traceback (most recent call last):\n" + '  File "cell.py", line 1, in deep\n' * 80 + "KeyError: 'the end'"
LONG = "Run one cell of Python in a session that keeps its state. Wait for it, and poll while it runs."
SHORT = "Execute code; variables persist."


def confused_tools(root):
    return help_desk(root).save("Does a clearer description stop the mix-up of tickets and articles?")


def many_variants(root):
    study = Study(root)
    for index in range(12):
        label = f"description=wordings/a-rather-long-name-{index}.md" if index else "baseline"
        study.variant(label, presentation(f"{LONG} {index}"))
        for repeat in range(2):
            passes = (5 + 3 * index) % 11 + repeat
            study.outcomes(label, ("P" * passes).ljust(33, "F"), repeat, total_tokens=900 + 40 * index + repeat)
    return study.save()


def several_models(root):
    study = Study(root).variant("baseline", presentation(LONG)).variant("terse", presentation(SHORT))
    for model, terse in {"small": "F" * 8 + "P" * 4, "large": "P" * 12}.items():
        for repeat in range(3):
            study.outcomes("baseline", "P" * 7 + "F" * 5 if model == "large" else "P" * 12, repeat, model=model)
            study.outcomes("terse", terse, repeat, model=model, answer=f"from {model}")
    return study.save()


def factorial(root):
    write_store(root, 400)
    return load(root)


def two_models_factorial(root, *name):
    """Hiding the timeout helps with SQL and hurts without. Under the large model, a wording helps on one tag."""
    study, random = Study(root, *name), Random(1)
    axes = {
        "languages": ["python", "python+sql"],
        "hide": ["none", "timeout_ms"],
        "description": ["generated", "short"],
    }
    for levels in product(*axes.values()):
        own = dict(zip(axes, levels, strict=True))
        label = " ".join(f"{key}={level}" for key, level in own.items() if level != axes[key][0]) or "baseline"
        study.variant(label, presentation(label), **own)
        for model, task, repeat in product(["small", "large"], range(18), range(3)):
            rate = 0.4 + (0.25 if "sql" in label else -0.25) * ("hide" in label)
            rate += 0.4 * (model == "large" and "short" in label and task < 6)
            status = "passed" if random.random() < rate else "failed"
            tokens = 2000 - 300 * ("short" in label) + random.randrange(200)
            tags = ["poll" if task < 6 else "data"]
            study.trial(
                label, f"t{task:02}", status, repeat, model=model, tags=tags, total_tokens=tokens, polls=task % 3
            )
    return study.save("Which presentation is best?")


def replay(root):
    study = Study(root, scope=REPLAY).variant("baseline").variant("hide=timeout_ms", presentation(hide=["timeout_ms"]))
    steps = [
        step(output="3", recorded_output="2", changed=True),
        step(2, outcome="rejected_hidden", output="is hidden"),
    ]
    study.trial("baseline", "wait", steps=[step(), step(2)]).trial("hide=timeout_ms", "wait", "failed", steps=steps)
    return study.outcomes("baseline", "PP").outcomes("hide=timeout_ms", "PP").save()


def margin(root):
    study = Study(root).variant("baseline", presentation(LONG)).variant("terse", presentation(SHORT))
    failure = {"failure": "wrong_answer", "steps": [step(output=TRACEBACK, outcome="exception")], "grader": "checks"}
    for repeat in range(4):
        for variant, tokens in {"baseline": 1000, "terse": 600}.items():
            study.outcomes(variant, "-" + "P" * 19, repeat, total_tokens=tokens + 9 * repeat, grader="checks")
            is_failure = repeat == {"baseline": 1, "terse": 2}[variant]
            fields = failure if is_failure else {"grader": "checks"}
            study.outcomes(variant, "F" if is_failure else "P", repeat, total_tokens=tokens, **fields)
    return study.save(config=json.dumps({"margin": 0.1}))


def incomplete(root):
    study = Study(root).outcomes("baseline", "P" * 12 + "F" * 12).outcomes("good", "P" * 23 + "-")
    study.outcomes("bad", "F" * 18).outcomes("same", "P" * 12 + "F" * 12)
    for number in range(18, 24):
        study.trial("bad", f"t{number}", "error", reason=f"HTTP 529: overloaded (request req_0{number}abc)")
    return study.save()


def real_client(root):
    study = Study(root, scope={"driver": "codex", "model": "some-model", "client": None})
    received = presentation(LONG[:40])
    for label, shown in {"baseline": presentation(LONG), "short": received}.items():
        sent = {"client": "Codex", "received": json.loads(received.to_json())}
        study.variant(label, shown).outcomes(label, "PPF")
        study.writer.add("sent", [{"variant": label, **study.scope, "sent": json.dumps(sent)}])
    return study.save()


def search(root):
    """The held-out study of a search, whose tuning study has both a path and marked sentences."""
    tuning, held_out = Study(root, "search-tuning"), Study(root, "search")
    for study in (tuning, held_out):
        study.variant("baseline", Presentation(None, presentation(LONG).tools)).variant("found", presentation(SHORT))
        study.outcomes("baseline", "PP" + "F" * 10).outcomes("found", "P" * 12)
        study.writer.add("searches", [{"command": "optimize", "tuning_study": tuning.name, "started_at": study.now}])
    change = [{"name": "send", "before": LONG, "after": SHORT}]
    ran = {"tasks": 12, "total_tokens": 900.0}
    steps = [
        {"outcome": "baseline", "changes": [], "pass_rate": 0.2, "trials_used": 12, **ran},
        {"outcome": "refused", "changes": change, "reason": "It quotes an answer.", "tasks": 0, "trials_used": 12},
        {"outcome": "kept", "changes": change, "pass_rate": 0.9, "trials_used": 30, **ran},
    ]
    tuning.writer.add("steps", [each | {"step": number} for number, each in enumerate(steps)])
    marks = {"Run one cell. ": ("helps", 0.4), "Be kind. ": ("no effect seen", 0.0), "Never poll.": ("hurts", -0.3)}
    sentences = [
        {"text": text, "mark": mark, "effect": effect, "low": effect - 0.1, "high": effect + 0.1, "kept": effect > 0}
        for text, (mark, effect) in marks.items()
    ]
    tuning.writer.add("sentences", [each | {"name": "send", "tokens": 3} for each in sentences])
    tuning.save()
    return held_out.save()


def tuning(root):
    search(root)
    return load(root, "search-tuning")


def harmed(root):
    """It gains overall with shorter results, and fails the tasks of one tag. Half the baseline's trials are reused."""
    study = (
        Study(root)
        .variant("baseline")
        .variant("csv", replace(presentation(), extras={"output": {"send": {"format": "csv"}}}))
    )
    for task, repeat in product(range(24), range(4)):
        shared = {"tags": ["poll" if task < 6 else "data"], "cost_usd": 0.01}
        old, new = ("passed", "failed") if task < 6 else ("failed", "passed")
        study.trial("baseline", f"t{task:02}", old, repeat, reused_from="earlier" if repeat > 1 else None, **shared)
        steps = [step(output='[{"id": 7}]', given="id\n7")]
        study.trial("csv", f"t{task:02}", new, repeat, steps=steps, changed_results=1, **shared)
    return study.save()


def one_variant(root):
    return Study(root).outcomes("baseline", "PPFL").save()


KINDS = [
    confused_tools,
    many_variants,
    several_models,
    factorial,
    two_models_factorial,
    replay,
    margin,
    incomplete,
    real_client,
    search,
    tuning,
    harmed,
    one_variant,
]
