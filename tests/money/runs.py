"""Studies in processes of their own, which a test can kill. They are forked from one that has done the imports."""

import multiprocessing
import os
import sys

import anyio

from evalkit.config.sweep import compose
from evalkit.drivers.model import retries
from evalkit.money import batch, batching
from evalkit.study import pool
from evalkit.study.study import Study
from evalkit.support.background import Signalled

SHORT_WAITS = [
    (retries, "FIRST_WAIT", 0.001),
    (batching, "QUIET_SECONDS", 0.1),
    (batch, "LISTING_SECONDS", 1.0),
    (pool, "wait_for_room", lambda running: anyio.sleep(0)),  # other tests keep the cores busy
]
_HEAVY = ["anthropic", "openai", "pandas", "evalkit.study.run", "evalkit.study.regrade"]


def run_study(*settings):
    """Without the report."""
    sweep = compose(list(settings))
    study = Study(sweep.study, sweep.results)
    study.add(sweep.spec)
    return study.run()


def start_study(*settings):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *_HEAVY])
    process = context.Process(target=_in_child, args=(dict(os.environ), settings), daemon=True)
    process.start()
    return process


def _in_child(variables, settings):
    os.environ.update(variables)
    for module, name, value in SHORT_WAITS:
        setattr(module, name, value)
    try:
        run_study(*settings)
    except Signalled as signalled:
        sys.exit(128 + signalled.number)
