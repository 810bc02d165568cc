"""Grading without a server."""

from dataclasses import replace
from types import SimpleNamespace

import anyio

from evalkit.drivers.base import Answer
from evalkit.limits import Limits
from evalkit.trial.grading import grade
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import ToolOverride
from tests.support.attempts import PLAIN


def overlay_of(tools=None, overrides=None):
    advertised = Presentation(None, [{"name": name, "inputSchema": schema} for name, schema in (tools or {}).items()])
    own = {name: ToolOverride(**override) for name, override in (overrides or {}).items()}
    return Overlay(advertised, replace(PLAIN, overrides=own))


def trial_of(task, calls=(), transcript=(), **presentation):
    session = SimpleNamespace(calls=list(calls), overlay=overlay_of(**presentation))
    return SimpleNamespace(task=task, session=session, transcript=list(transcript))


def grade_reply(task, message, workspace, calls=(), judge=None, seconds=60, **trial):
    limits = Limits(call_seconds=seconds)
    return anyio.run(grade, trial_of(task, calls, **trial), Answer(message), workspace, limits, judge)
