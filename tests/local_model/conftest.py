import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from demo import TOOLS
from demo.weights import ensure_weights

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def weights():
    return ensure_weights(TOOLS, "SmolLM2-135M-Instruct")


@pytest.fixture(scope="session")
def local_model(weights, tmp_path_factory):
    """The settings that point to a running llama-server."""
    program = shutil.which("llama-server")
    assert program, "llama-server is not on PATH; `make test-local-model` installs it"
    log = tmp_path_factory.mktemp("llama") / "server.log"
    # The model was not trained to call tools, so the template shows it two calls.
    template = ["--jinja", "--chat-template-file", HERE / "tools.jinja"]
    command = [program, "-m", weights, "--host", "127.0.0.1", "--port", "0", "-c", "8192", "-np", "1", *template]
    command += ["--threads", "1"]  # the other cores are left to Console
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            url = _address(server, log)
            yield ["driver=model", "model=compatible", f"model.name={weights.stem}", f"model.base_url={url}/v1"]
        finally:
            server.kill()


def _address(server, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        if listening := re.search(r"listening on (http://127\.0\.0\.1:\d+)\s", log.read_text(errors="replace")):
            return listening[1]
        time.sleep(0.1)
    pytest.fail(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")
