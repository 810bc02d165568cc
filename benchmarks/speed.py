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

from tests.support.model_servers import MODEL, ModelServer, answer_with_last_result, call, script

HERE = Path(__file__).resolve().parent
EVALKIT = [sys.executable, "-m", "evalkit"]
BLAS = "OPENBLAS_NUM_THREADS=1"
DESK = ["server=stdio", f"server.command=[python,{HERE / 'desk_server.py'}]"]
LAST_RELEASE, ITS_COMMIT = "0.2.0", "f129e8a"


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
    return as_setting(scratch, suite)


def desk_tasks(scratch, count, check):
    return as_setting(scratch, [{"id": f"t{n}", "prompt": f"Close ticket {n}", "check": check} for n in range(count)])


def close_ticket(request):
    return call("close_ticket", id=int(request.prompt.split()[-1]))


def as_setting(scratch, suite):
    path = Path(tempfile.mkdtemp(dir=scratch), "suite.yaml")
    path.write_text(json.dumps(suite))
    return f"tasks={path}"


def run_study(scratch, *settings, evalkit=EVALKIT):
    """Only a study whose trials all passed counts as a measurement."""
    store = tempfile.mkdtemp(dir=scratch)
    cost = measure(*evalkit, *settings, f"results={store}")
    measure(sys.executable, "-c", f"import evalkit; assert evalkit.load({store!r}).trials.passed.all()")
    return cost


def last_release(scratch):
    """The command that runs it, from this repository's history."""
    folder = tempfile.mkdtemp(dir=scratch)
    archive = subprocess.check_output(["git", "archive", ITS_COMMIT, "evalkit", "conf"], cwd=HERE.parent)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=1)
    return ["env", f"PYTHONPATH={folder}", *EVALKIT]


def report(work, measured, target="", met=None):
    print(f"| {work} | {measured} | {target} | {'' if met is None else 'met' if met else 'MISSED'} |", flush=True)


def report_growth(work, small, large, most):
    measured = f"{small.seconds:.1f} → {large.seconds:.1f} s; {small.megabytes:.0f} → {large.megabytes:.0f} MB"
    met = large.seconds <= most * small.seconds and large.megabytes <= 1.2 * small.megabytes
    report(work, measured, f"time {most} ×, memory 1.2 ×", met)


def first_calls(scratch, options):
    """One round is enough here, since the gaps are far wider than the machine's drift."""
    trials, at_once, work = 1000, 16, "1,000 first calls, 25 tools, 16 at once"
    (tools := scratch / "tools.json").write_bytes(
        subprocess.check_output([sys.executable, HERE / "desk_server.py", "tools"])
    )
    with ModelServer("compatible", close_ticket, keep_requests=False) as server:
        given = trials, at_once, server.base_url, MODEL, tools
        suite = desk_tasks(scratch, trials, {"first_call": "close_ticket"})
        settings = suite, *DESK, *server.settings, f"concurrency={at_once}"
        report(f"{work}: the floor", f"{measure(sys.executable, HERE / 'floor_first_calls.py', *given).seconds:.1f} s")
        peer = measure(options.inspect, HERE / "inspect_first_calls.py", *given)
        report(f"{work}: Inspect AI", f"{peer.seconds:.1f} s")
        own = run_study(scratch, *settings)
        ratio = peer.seconds / own.seconds
        report(f"{work}: evalkit", f"{own.seconds:.1f} s, {ratio:.1f} × Inspect AI's rate", "4 ×", ratio >= 4)
        report_growth("1,000 → 10,000 first calls", own, run_study(scratch, *settings, "repeats=10"), 10)


def slow_start(scratch, options):
    with ModelServer("compatible", script(close_ticket, answer_with_last_result), delay=1.5) as server:
        settings = desk_tasks(scratch, 10, {"called": "close_ticket"}), *DESK, *server.settings, "concurrency=2"
        before, now = (run_study(scratch, *settings, evalkit=each).seconds for each in (last_release(scratch), EVALKIT))
    measured = f"{now:.1f} s; {LAST_RELEASE}: {before:.1f} s"
    report("10 model trials that call that server, 1.5 s a turn, 2 at once", measured, "faster", now < before)


def scripted(scratch, options):
    work = "100 three-cell trials, 2 at once"

    def floor(*variables):
        return measure(sys.executable, HERE / "floor.py", 100, 2, *variables).seconds

    # In turns, and against the same round's floor, so that drift favours neither.
    rounds = [
        (floor(), run_study(scratch, tasks(scratch, 100), "concurrency=2").seconds) for _ in range(options.rounds)
    ]
    ratios, least = [own / least for least, own in rounds], median(least for least, _ in rounds)
    report(f"{work}: the floor", f"{least:.1f} s")
    measured = f"{median(ratios):.2f} × ({min(ratios):.2f} to {max(ratios):.2f})"
    report(f"{work}: evalkit", measured, "1.08 ×", median(ratios) <= 1.08)
    report(f"{work}: the floor with evalkit's one BLAS thread", f"{floor(BLAS) / least:.2f} ×")
    peer = measure(options.inspect, HERE / "inspect_trials.py", 100, 2, sys.prefix)
    report(f"{work}: Inspect AI", f"{peer.seconds / least:.2f} ×")


def waiting(scratch, options):
    trials, at_once, turns = 320, 32, 4

    def policy(request):
        n = int(re.match(r"\d+", request.prompt)[0])
        return script(*(call("send", python=cell) for cell in cells(n)), answer_with_last_result)(request)

    def floor_rate():
        return 50 / measure(sys.executable, HERE / "floor.py", 50, 2, BLAS).seconds

    # The machine's speed drifts within minutes, so the run is held against the floor on both sides of it.
    with ModelServer("compatible", policy, delay=1.0, keep_requests=False) as server:
        before = floor_rate()
        rate = trials / run_study(scratch, tasks(scratch, trials), *server.settings, f"concurrency={at_once}").seconds
        share = rate / min(at_once / turns, fmean([before, floor_rate()]))
    measured = f"{rate:.2f} a second, {share:.0%} of the rate allowed"
    report(f"{trials} model trials, 1 s a turn, 32 at once", measured, "70%", share >= 0.7)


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
    costs = []
    for studies in (20, 200):
        measure(sys.executable, HERE / "large_store.py", store := scratch / f"{studies}", studies * 400, studies)
        costs.append(typical(options.rounds, *EVALKIT, tasks(scratch, 10), f"results={store}"))
    report_growth("10 trials into a store of 20 → 200 studies", *costs, 1.2)


PARTS = {part.__name__: part for part in (first_calls, slow_start, scripted, waiting, startup, reading, scaling)}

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
