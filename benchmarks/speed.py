"""Measure evalkit against its speed targets, side by side with the floor. docs/speed.md has the method and figures."""

import argparse
import compileall
import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from tests.support.model_servers import ModelServer, answer_with_last_result, call, script

HERE = Path(__file__).resolve().parent
EVALKIT = [sys.executable, "-m", "evalkit"]
BLAS = "OPENBLAS_NUM_THREADS=1"


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the process's own peak, without its children


def measure(*command, status=0):
    """A whole process, from an empty working directory."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen([str(word) for word in command], cwd=folder, stdout=output, stderr=output)
        while process.poll() is None:
            with suppress(OSError, TypeError):
                peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
            time.sleep(0.005 if time.perf_counter() - started < 5 else 0.05)
        seconds = time.perf_counter() - started
        output.seek(0)
        assert process.returncode == status, output.read()
    return Cost(seconds, peak / 1024)


def typical(rounds, *command, **options):
    return Cost(*map(median, zip(*(measure(*command, **options) for _ in range(rounds)), strict=True)))


def cells(n):
    return ["import pandas as pd", f"s = pd.Series(range({n}))", "int(s.sum())"]


def tasks(scratch, count):
    """The floor's trials as a suite."""
    suite = [
        {
            "id": f"sum-{n}",
            "prompt": str(n),
            "check": {"number": sum(range(n))},
            "scripts": [[{"send": {"python": cell}} for cell in cells(n)]],
        }
        for n in range(10, count + 10)
    ]
    (path := scratch / "suites" / f"{count}.yaml").parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(suite))
    return f"tasks={path}"


def run_study(scratch, *settings):
    """Only a study whose trials all passed counts as a measurement."""
    store = tempfile.mkdtemp(dir=scratch)
    cost = measure(*EVALKIT, *settings, f"results={store}")
    measure(sys.executable, "-c", f"import evalkit; assert evalkit.load({store!r}).trials.passed.all()")
    return cost


def report(work, measured, target="", met=None):
    print(f"| {work} | {measured} | {target} | {'' if met is None else 'met' if met else 'MISSED'} |", flush=True)


def scripted(scratch, options):
    contenders = {
        "the floor": lambda: measure(sys.executable, HERE / "floor.py", 100, 2),
        "evalkit": lambda: run_study(scratch, tasks(scratch, 100), "concurrency=2"),
        "the floor with evalkit's one BLAS thread": lambda: measure(sys.executable, HERE / "floor.py", 100, 2, BLAS),
        "Inspect AI": lambda: measure(options.inspect, HERE / "inspect_trials.py", 100, 2, sys.prefix),
    }
    # In turns, and against the same round's floor, so that drift favours none.
    rounds = [{name: run().seconds for name, run in contenders.items()} for _ in range(options.rounds)]
    for name in contenders:
        ratio = median(times[name] / times["the floor"] for times in rounds)
        measured = f"{ratio:.2f} × ({', '.join(f'{times[name]:.1f}' for times in rounds)} s)"
        report(
            f"100 three-cell trials, 2 at once: {name}", measured, *(["1.08 ×", ratio <= 1.08] * (name == "evalkit"))
        )


def waiting(scratch, options):
    trials, at_once, turns = 320, 32, 4

    def policy(request):
        n = int(re.match(r"\d+", request.prompt)[0])
        return script(*(call("send", python=cell) for cell in cells(n)), answer_with_last_result)(request)

    def floor_rate():
        return 100 / measure(sys.executable, HERE / "floor.py", 100, 2, BLAS).seconds

    # The machine's speed drifts within minutes, so each round is held against the floor on both sides of it.
    floors, rates, shares = [floor_rate()], [], []
    with ModelServer("compatible", policy, delay=1.0, keep_requests=False) as server:
        for _ in range(options.rounds):
            cost = run_study(scratch, tasks(scratch, trials), *server.settings, f"concurrency={at_once}")
            rates.append(trials / cost.seconds)
            floors.append(floor_rate())
            shares.append(rates[-1] / min(at_once / turns, fmean(floors[-2:])))
    measured = (
        f"{median(rates):.2f} a second, {median(shares):.0%} of the rate allowed "
        f"({', '.join(f'{share:.0%}' for share in shares)}; floors {', '.join(f'{rate:.2f}' for rate in floors)})"
    )
    report(f"{trials} model trials, 1 s a turn, 32 at once", measured, "80%", median(shares) >= 0.8)


def startup(scratch, options):
    for work, arguments, status, target in [
        ("`evalkit --help`", ["--help"], 0, 0.3),
        ("An unknown key", ["hdie=stdin"], 2, 1.5),
        ("An unknown parameter in a sweep", ["hide=none,timeout"], 2, 1.5),
    ]:
        seconds = typical(5, *EVALKIT, *arguments, status=status).seconds
        report(work, f"{seconds:.2f} s", f"{target} s", seconds < target)


def reading(scratch, options):
    measure(sys.executable, HERE / "large_store.py", scratch / "large", 1_000_000)
    cost = typical(options.rounds, *EVALKIT, "compare", "--results", scratch / "large")
    measured = f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB"
    report("`evalkit compare`, 1,000,000 trials", measured, "3 s, 1 GB", cost.seconds < 3 and cost.megabytes < 1000)
    cost = typical(options.rounds, *EVALKIT, "report", "--results", scratch / "large")
    measured = f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB"
    report("`evalkit report`, 1,000,000 trials", measured, "10 s", cost.seconds <= 10)


def scaling(scratch, options):
    def grew(work, small, large, most):
        measured = f"{small.seconds:.1f} → {large.seconds:.1f} s; {small.megabytes:.0f} → {large.megabytes:.0f} MB"
        met = large.seconds <= most * small.seconds and large.megabytes <= 1.2 * small.megabytes
        report(work, measured, f"time {most} ×, memory 1.2 ×", met)

    suite = tasks(scratch, 50)
    grew("50 → 500 trials", *(run_study(scratch, suite, f"repeats={n}", "concurrency=2") for n in (1, 10)), 10)
    costs = []
    for studies in (20, 200):
        measure(sys.executable, HERE / "large_store.py", store := scratch / f"{studies}", studies * 400, studies)
        costs.append(typical(options.rounds, *EVALKIT, tasks(scratch, 10), f"results={store}"))
    grew("10 trials into a store of 20 → 200 studies", *costs, 1.2)


PARTS = {part.__name__: part for part in (scripted, waiting, startup, reading, scaling)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--inspect", type=lambda path: Path(path).absolute(), help="a Python that has inspect-ai")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    compileall.compile_dir(HERE.parent / "evalkit", quiet=1)  # as pip does on installing
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts or PARTS:
            PARTS[name](Path(scratch), options)
