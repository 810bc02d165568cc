"""Ollama: found or installed, and run on loopback for as long as it is needed, apart from any Ollama of the user's.

conda-forge builds it for each kind of processor. Its llama-server uses no AVX, and is several times slower.
"""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from evalkit.errors import EvalkitError

MEMORY_GB = 7
SLOTS = 4  # requests that it answers at once
_START_SECONDS = 120
_SETTINGS = {
    "OLLAMA_HOST": "127.0.0.1:0",
    "OLLAMA_NO_CLOUD": "1",
    "OLLAMA_KEEP_ALIVE": "-1",
    "OLLAMA_CONTEXT_LENGTH": "4096",
    "OLLAMA_NUM_PARALLEL": str(SLOTS),
}
# Trials alternate between variants. With this, a slot takes a variant's prompt from any slot that has read it.
# The older engine crashes when it does so, and only that one runs SmolLM3.
_SHARED_PROMPTS = {"SmolLM2": {"OLLAMA_MULTIUSER_CACHE": "1", "OLLAMA_NEW_ENGINE": "1"}}


def require_memory() -> None:
    if (free := psutil.virtual_memory().available / 1e9) < MEMORY_GB:
        raise EvalkitError(f"The model needs {MEMORY_GB} GB of memory, and this machine has {free:.1f} GB available.")


def ensure_ollama(folder: Path) -> Path:
    """The program in `folder`, or else on PATH, or else newly installed."""
    prefix = folder / "ollama"
    if found := shutil.which(prefix / "bin/ollama") or shutil.which("ollama"):
        return Path(found)
    if not shutil.which("micromamba"):
        raise EvalkitError("The demo needs Ollama. Put ollama on PATH, or install micromamba, which then fetches it.")
    print(f"Installing Ollama from conda-forge in {prefix}. This happens once.", flush=True)
    command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge", "ollama=0.24=cpu*"]
    if subprocess.run(command, check=False).returncode:
        raise EvalkitError("micromamba could not install Ollama. Check the network, or put ollama on PATH.")
    return prefix / "bin/ollama"


@contextmanager
def serving(program: Path, weights: Path, name: str) -> Iterator[str]:
    """Yields the address of its API."""
    with TemporaryDirectory() as home:
        log = Path(home, "ollama.log")
        env = _SETTINGS | {"HOME": home, "PATH": os.defpath, "OLLAMA_MODELS": str(weights.parent / "ollama-models")}
        env |= _SHARED_PROMPTS.get(name.partition("-")[0], {})
        # In a session of its own, so that Ctrl-C stops the trials before their model.
        with (
            log.open("w") as output,
            subprocess.Popen(
                [program, "serve"], env=env, stdout=output, stderr=output, start_new_session=True
            ) as server,
        ):
            try:
                host = _host(server, log)
                _add_model(program, weights, name, env | {"OLLAMA_HOST": host})
                yield f"http://{host}/v1"
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(server.pid, signal.SIGKILL)  # the model runs in a child


def _host(server: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if listening := re.search(r"Listening on (127\.0\.0\.1:\d+)\s", log.read_text(errors="replace")):
            return listening[1]
        time.sleep(0.1)
    raise EvalkitError(f"Ollama did not start. Its log ends:\n{log.read_text(errors='replace')[-2000:]}")


def _add_model(program: Path, weights: Path, name: str, env: dict[str, str]) -> None:
    template = Path(__file__).with_name(f"{name.partition('-')[0]}.tmpl").read_text(encoding="utf-8")
    modelfile = Path(env["HOME"], "Modelfile")
    modelfile.write_text(f'FROM "{weights}"\nTEMPLATE """{template}"""\n', encoding="utf-8")
    added = subprocess.run([program, "create", name, "-f", modelfile], env=env, capture_output=True, check=False)
    if added.returncode:
        raise EvalkitError(f"Ollama could not load {weights}: {added.stderr.decode(errors='replace')[-500:]}")
