"""Stored studies with made-up outcomes: chosen by a test, or drawn from a seed."""

import json
from itertools import product
from random import Random

import evalkit
from evalkit.variants.presentation import Presentation
from tests.support.stores import MODEL, SCRIPT, Study, presentation, step


def call(tool="send", error=None):
    return step(tool=tool, server_tool=tool, **({"outcome": "exception", "output": error} if error else {}))


def with_calls(*calls):
    return {"steps": list(calls), "calls": len(calls), "cell_errors": sum(each["outcome"] != "ok" for each in calls)}


def tools(**texts):
    return Presentation(None, [{"name": name, "description": text, "inputSchema": {}} for name, text in texts.items()])


def store(root, trial, tasks=30, repeats=3, variants=("baseline", "new"), shown=None, scope=MODEL, **config):
    """`trial` is a function of the variant, the task's number and the repeat.

    It gives whether the trial passed, or its fields with `passed` or `status`, or None for one that is missing.
    """
    study = Study(root, scope=scope)
    for variant in variants:
        study.variant(variant, (shown or {}).get(variant) or presentation(variant))
    for variant, task, repeat in product(variants, range(tasks), range(repeats)):
        add(study, variant, task, repeat, trial(variant, task, repeat))
    study.save(config=json.dumps(config))
    return evalkit.load(root)


def add(study, variant, task, repeat, fields):
    if fields is not None:
        fields = dict(fields) if isinstance(fields, dict) else {"passed": fields}
        status = fields.pop("status", "passed" if fields.pop("passed", True) else "failed")
        study.trial(variant, f"t{task:03}", status, repeat, **fields)


def with_recheck(results, passes):
    """`passes` has, by task, how many of six fresh trials pass under the baseline and under `new`."""
    study = Study(results.root)
    study.variants = ["baseline", "new"]
    for task, counts in passes.items():
        for (variant, passed), number in product(zip(study.variants, counts, strict=True), range(6)):
            add(study, variant, task, -1 - number, {"passed": number < passed, "recheck": True})
    study.writer.add("attempts", study.pending)
    return evalkit.load(results.root)


def drawn(root, seed):
    """A study with a few of the things that rules look for. Returns the writer, with one run saved."""
    random = Random(seed)
    scope = SCRIPT if random.random() < 0.1 else MODEL
    tasks, repeats = random.choice([(12, 2), (24, 4), (40, 3)])
    ease = [random.choice([0.99] * random.choice([1, 12]) + [0.5, 0.1]) for _ in range(tasks)]
    models = [{"model": name} for name in "ab"[: random.choice([1, 1, 2])]] if scope is MODEL else [{}]
    traits = ["lift", "loss", "cheap", "dear", "gives up", "critical", "crashes", "unread", "errors", "missing", "tag"]
    variants = {"baseline": []} | {
        f"v{n}": random.sample(traits, random.randint(0, 2)) for n in range(random.randint(1, 3))
    }
    study = Study(root, scope=scope)
    for variant, has in variants.items():
        study.variant(variant, presentation(variant))
        for model, task, repeat in product(models, range(tasks), range(repeats)):
            rate = ease[task] + 0.6 * ("lift" in has) - 0.3 * ("loss" in has) - 0.1 * ("gives up" in has)
            is_critical = "critical" in has and task == 0
            passed = (random.random() < rate or ("tag" in has and task < 5)) and not is_critical
            tokens = 1000 * (0.6 if "cheap" in has else 3 if "dear" in has else 1) * random.uniform(0.9, 1.1)
            fields = model | with_calls(call(error="boom" * ("crashes" in has and task < 4)))
            fields |= {
                "passed": passed,
                "total_tokens": round(tokens * (0.01 if "gives up" in has and not passed else 1)),
            }
            fields |= {
                "tags": ["first" if task < 5 else "rest"],
                "failure": "unread_answer" if "unread" in has and not passed else None,
            }
            fields["grades"] = [{"check": "not_called", "passed": not is_critical, "critical": task == 0}]
            if "errors" in has and random.random() < 0.02:
                fields = model | {"status": "error"}
            add(study, variant, task, repeat, None if "missing" in has and random.random() < 0.02 else fields)
    replaced = ["v0"] if len(variants) > 2 and random.random() < 0.3 else []
    config = json.dumps({"margin": random.choice([None, None, 0.1, 0.3]), "recheck": random.random() < 0.5})
    study.save(config=config)
    if replaced:
        study.writer.add(
            "runs", [{"started_at": study.now, "replaces": replaced, "baseline": "baseline", "config": config}]
        )
    return study
