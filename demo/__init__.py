"""`make demo`: a real model on this machine, for any evalkit command."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from demo.ollama import SLOTS, ensure_ollama, require_memory, serving
from demo.weights import MODEL, ensure_weights
from evalkit.errors import EvalkitError
from evalkit.support.background import stopping_on_signals

TOOLS = Path(os.environ.get("EVALKIT_TOOLS") or Path(__file__).parents[1] / ".tools").absolute()
COMPARISON = ["+experiment=helpdesk", "stop=decided", "repeats=2"]


@contextmanager
def local_model(model: str = MODEL) -> Iterator[str]:
    """Set up what is missing, and yield the address of the running model."""
    require_memory()
    program = ensure_ollama(TOOLS)
    with serving(program, ensure_weights(TOOLS, model), model) as address:
        yield address


def on_local_model(run: Callable[[str], int], model: str = MODEL) -> int:
    """The exit status of a command that is given the model's address."""
    try:
        with stopping_on_signals(), local_model(model) as address:
            return run(address)
    except EvalkitError as error:
        print(f"demo: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def model_settings(role: str, address: str, model: str = MODEL, **fields: float) -> list[str]:
    settings = [f"{role}=compatible", f"{role}.name={model}", f"{role}.base_url={address}"]
    return settings + [f"{role}.settings.{key}={value}" for key, value in fields.items()]


def as_agent(address: str) -> list[str]:
    """A call to the help desk takes about 30 tokens."""
    return ["driver=model", *model_settings("model", address, temperature=0.2, max_tokens=64), f"concurrency={SLOTS}"]


def as_writer(address: str) -> list[str]:
    return model_settings("writer", address, temperature=0.7, max_tokens=512)
