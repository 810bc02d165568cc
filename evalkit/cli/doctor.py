"""`evalkit doctor`: try each part on this host."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from evalkit.cli.variants import settings_parser
from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.support.terminal import say

if TYPE_CHECKING:
    from evalkit.drivers.clients.base import RealClient

_SANDBOX_MEND = (
    "On Linux the sandbox needs unprivileged user namespaces: see the sysctls kernel.unprivileged_userns_clone and "
    "kernel.apparmor_restrict_unprivileged_userns, or a container's seccomp profile. "
    "server.sandbox=false runs trials without one."
)
_PYTHON_MEND = (
    "Console needs a Python with a shared library that is not Conda's, with duckdb installed. "
    "Name another with server.python=VENV."
)


def doctor_command(arguments: list[str]) -> int:
    parser = settings_parser("doctor")
    parser.epilog = (
        "Takes the server settings of a run. Exits with 1 when the server, its sandbox or Python does not work."
    )
    settings = parser.parse_intermixed_args(arguments).settings

    from evalkit.config.sweep import compose
    from evalkit.drivers.clients.driver import CLIENTS
    from evalkit.sandbox.confinement import fallback_note
    from evalkit.servers.choose import server_settings
    from evalkit.servers.console.runtimes import find_console
    from evalkit.servers.console.settings import ConsoleSettings

    spec = compose(settings).spec
    server = server_settings(spec.arms[0].server, spec.folder)
    if not isinstance(server, ConsoleSettings):
        return 0 if _report("server", partial(_try_server, settings, spec.limits), required=True) else 1

    def console() -> str:
        executable = find_console(server.executable, server.version)
        return f"{_output([str(executable), '--version'], '')} at {executable}"

    def sandbox() -> str:
        if not server.sandbox:
            return "turned off by server.sandbox=false"
        _output(
            [str(find_console(server.executable, server.version)), "sandbox", "--no-config", "--", "true"],
            _SANDBOX_MEND,
        )
        return f"starts. {fallback_note() or 'So does the one for other servers.'}"

    healthy = (
        _report("Console", console, required=True)
        and _report("sandbox", sandbox, required=True)
        and _report(
            "Python and SQL", partial(_try_cells, settings, spec.limits, "[python,sql]", _PYTHON_MEND), required=True
        )
    )
    if healthy:
        _report("R (optional)", partial(_try_cells, settings, spec.limits, "[r,python,sql]", ""), required=False)
    for extra, module in (("anthropic", "anthropic"), ("openai", "openai"), ("slurm", "submitit")):
        _report(f"extra {extra} (optional)", partial(_installed, extra, module), required=False)
    for client in CLIENTS:
        _report(f"{client.title} (optional)", partial(_client_on_path, client), required=False)
    return 0 if healthy else 1


def _report(name: str, check: Callable[[], str], *, required: bool) -> bool:
    try:
        say(f"ok       {name}: {check()}")
    except EvalkitError as error:
        say(f"{'FAILED' if required else 'missing':9}{name}: {error}", style="red" if required else "yellow")
        return False
    return True


def _try_server(settings: list[str], limits: Limits) -> str:
    from evalkit.cli.variants import observed_variants
    from evalkit.support.background import run_async

    subject = observed_variants(settings)[0]
    run_async(partial(subject.server.prove_isolation, limits, []))
    return " ".join([f"starts, and lists {len(subject.advertised.tools)} tools.", *subject.server.notes()])


def _output(command: list[str], mend: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise EvalkitError(f"{error}. {mend}") from error
    if done.returncode:
        raise EvalkitError(f"{done.stderr.strip()}. {mend}")
    return done.stdout.strip()


def _try_cells(settings: list[str], limits: Limits, languages: str, mend: str) -> str:
    from evalkit.cli.variants import observed_variants
    from evalkit.servers.console.server import ConsoleServer
    from evalkit.support.background import run_async

    own = [setting for setting in settings if setting.lstrip("+").startswith(("server", "limits"))]
    try:
        subject = observed_variants([*own, f"languages={languages}", "label=doctor"])[0]
        server = subject.server
        assert isinstance(server, ConsoleServer)
        server.check_ready()
        run_async(partial(server.prove_isolation, limits, []))
    except EvalkitError as error:
        cause = str(error).removeprefix("Variant doctor: ").partition("\n`evalkit doctor`")[0]
        raise EvalkitError(f"{cause} {mend}".strip()) from error
    runtime = server.r or server.python
    hidden = ", and cannot read a planted answer" if server.settings.sandbox else ""
    return f"cells run{hidden}" + (f" ({runtime.version} at {runtime.location})" if runtime else "")


def _installed(extra: str, module: str) -> str:
    if not find_spec(module):
        raise EvalkitError(f"in evalkit's folder, run pip install '.[{extra}]'")
    return "installed" + (", but sbatch is not on PATH" if extra == "slurm" and not shutil.which("sbatch") else "")


def _client_on_path(client: type["RealClient"]) -> str:
    from evalkit.drivers.clients.program import how_to_get

    if not (path := shutil.which(client.command)):
        raise EvalkitError(f"{client.command} is not on PATH. {how_to_get(client)}")
    return f"at {path}; evalkit preview tries it"
