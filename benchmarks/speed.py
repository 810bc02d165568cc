"""Measure evalkit against its speed targets, side by side with the floor. docs/speed.md has the method and figures."""

import argparse
import compileall
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from random import Random
from statistics import fmean, median
from typing import NamedTuple

import anyio
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

import evalkit
from tests.support import serving as bare
from tests.support.model_servers import MODEL, ModelServer, answer_with_last_result, call, script
from tests.support.model_servers_billing import BillingServer

HERE = Path(__file__).resolve().parent
EVALKIT = [sys.executable, "-m", "evalkit"]
BLAS = "OPENBLAS_NUM_THREADS=1"
DESK = ["server=stdio", f"server.command=[python,{HERE / 'desk_server.py'}]"]
RELEASES = {"0.2.0": "f129e8a", "0.3.0": "b8300ca"}  # and their commits
LAST_RELEASE = "0.3.0"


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
    return median_of(measure(*command, **options) for _ in range(rounds))


def in_turns(rounds, *commands):
    """Each command's median cost. They take turns, so that a drift in the machine's speed favours none."""
    costs = zip(*([measure(*command) for command in commands] for _ in range(rounds)), strict=True)
    return [median_of(own) for own in costs]


def median_of(costs):
    return Cost(*map(median, zip(*costs, strict=True)))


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


def desk_tools(scratch):
    path = Path(tempfile.mkdtemp(dir=scratch), "tools.json")
    path.write_bytes(subprocess.check_output([sys.executable, HERE / "desk_server.py", "tools"]))
    return path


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


def python_with(release, scratch):
    """A Python command in which `evalkit` is that release, taken from this repository's history."""
    folder = tempfile.mkdtemp(dir=scratch)
    archive = subprocess.check_output(["git", "archive", RELEASES[release], "evalkit", "conf"], cwd=HERE.parent)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    compileall.compile_dir(folder, quiet=1)
    return ["env", f"PYTHONPATH={folder}", sys.executable]


def evalkit_of(release, scratch):
    return [*python_with(release, scratch), "-m", "evalkit"]


def report(work, measured, target="", met=None):
    print(f"| {work} | {measured} | {target} | {'' if met is None else 'met' if met else 'MISSED'} |", flush=True)


def report_ratio(work, own, other, most):
    ratio = own.seconds / other.seconds
    report(work, f"{own.seconds:.2f} s, {ratio:.2f} ×", f"{most} ×", ratio <= most)


def report_growth(work, small, large, most):
    measured = f"{small.seconds:.1f} → {large.seconds:.1f} s; {small.megabytes:.0f} → {large.megabytes:.0f} MB"
    met = large.seconds <= most * small.seconds and large.megabytes <= 1.2 * small.megabytes
    report(work, measured, f"time {most} ×, memory 1.2 ×", met)


def first_calls(scratch, options):
    trials, at_once, work = 1000, 16, "1,000 first calls, 25 tools, 16 at once"
    with ModelServer("compatible", close_ticket, keep_requests=False) as server:
        given = trials, at_once, server.base_url, MODEL, desk_tools(scratch)
        suite = desk_tasks(scratch, trials, {"first_call": "close_ticket"})
        settings = suite, *DESK, *server.settings, f"concurrency={at_once}"
        rounds = [
            (measure(sys.executable, HERE / "floor_first_calls.py", *given), run_study(scratch, *settings))
            for _ in range(options.rounds)
        ]
        floor, own = map(median_of, zip(*rounds, strict=True))
        report(f"{work}: the floor", f"{floor.seconds:.1f} s")
        report_ratio(f"{work}: evalkit", own, floor, 3)
        if options.inspect:
            peer = measure(options.inspect, HERE / "inspect_first_calls.py", *given)
            report(f"{work}: Inspect AI", f"{peer.seconds:.1f} s, {peer.seconds / own.seconds:.1f} × evalkit")
        report_growth("1,000 → 10,000 first calls", own, run_study(scratch, *settings, "repeats=10"), 10)


def slow_start(scratch, options):
    with ModelServer("compatible", script(close_ticket, answer_with_last_result), delay=1.5) as server:
        settings = desk_tasks(scratch, 10, {"called": "close_ticket"}), *DESK, *server.settings, "concurrency=2"
        releases = evalkit_of(LAST_RELEASE, scratch), EVALKIT
        before, now = (run_study(scratch, *settings, evalkit=each).seconds for each in releases)
    measured = f"{now:.1f} s; {LAST_RELEASE}: {before:.1f} s"
    report("10 model trials that call that server, 1.5 s a turn, 2 at once", measured, "1.05 ×", now <= 1.05 * before)


def gate_cost(scratch, options):
    """Ten pull requests that reword a tool to no effect, after one whose baseline is in the store.

    The comparison is with 0.2.0, the last release without `reuse` and batches.
    """
    rates = [Random(task).betavariate(0.24, 0.24) for task in range(30)]
    # 0.2.0 starts a server for every trial, which costs time and no money.
    desk = "server=stdio", f"server.command=[python,{HERE / 'listing_server.py'},{desk_tools(scratch)}]"
    gate = desk_tasks(scratch, 30, {"first_call": "close_ticket"}), *desk, "stop=decided", "repeats=10", "margin=0.1"
    now, before = (EVALKIT, ["reuse=true", "model.batch=true"]), (evalkit_of("0.2.0", scratch), [])

    def bill(provider, model, evalkit, discounts):
        asked, store = Counter(), tempfile.mkdtemp(dir=scratch)

        def policy(request):
            task, wording = int(request.prompt.split()[-1]), request.tools[0]["description"]
            asked[task, wording] += 1
            is_right = Random(f"{task} {wording} {asked[task, wording]}").random() < rates[task]
            return close_ticket(request) if is_right else call("open_ticket", id=task)

        with BillingServer(provider, policy, model, 5, 25) as server:
            for number in range(0 if discounts else 1, 11):
                if number == 1:
                    server.billed = 0
                server.cache.clear()  # it lasts for minutes
                sweep = f"overrides.close_ticket.description=null,Close-{number}"
                settings = *gate, sweep, *server.settings, *discounts, f"results={store}"
                measure(*evalkit, *settings)
            return server.billed / 10

    models = {"anthropic": "claude-opus-5-6", "openai": "gpt-6.3-astra"}
    with ThreadPoolExecutor() as threads:
        bills = {name: [threads.submit(bill, name, models[name], *each) for each in (before, now)] for name in models}
    for provider in models:
        old, new = (each.result() for each in bills[provider])
        measured = f"${new:.2f}; 0.2.0: ${old:.2f}"
        report(f"A gate of 30 first calls, with reuse and batch: {provider}", measured, "a third", new <= old / 3)


def serving(scratch, options):
    async def median_ms(command):
        async with Client(stdio_client(StdioServerParameters(command=command[0], args=command[1:]))) as client:
            times = []
            for _ in range(300):
                started = time.perf_counter()
                await client.call_tool("close_ticket", {"id": 1})
                times.append(time.perf_counter() - started)
        return 1000 * median(times)

    commands = [sys.executable, str(HERE / "desk_server.py")], [*EVALKIT, "serve", *DESK, "output.format=compact_json"]
    direct, served = (anyio.run(median_ms, command) for command in commands)
    report(
        "A small call through `serve`", f"{served - direct:.1f} ms more than {direct:.1f}", "3 ms", served < direct + 3
    )


def serving_with_faults(scratch, options):
    """20,000 calls, one at a time. One in five meets a fault that needs no waiting or restart."""

    def mean_ms(start, faults):
        """Of the clock, and of the CPU in all processes but the client. Start-up counts too."""
        before = os.times()
        with start() as wire:
            for fault in faults:
                wire.call("rows", n=1, fault=fault)
        _, _, user, system, elapsed = (
            1000 * (new - old) / len(faults) for old, new in zip(before, os.times(), strict=True)
        )
        return elapsed, user + system

    faults = bare.seeded_faults(20_000)
    readable = ["" if fault in ("log", "twice") else fault for fault in faults]  # only the proxy copes with those
    served = mean_ms(lambda: bare.serving(scratch, bare.VARIANT), faults)
    direct = mean_ms(lambda: bare.Wire(bare.FAULTY), readable)
    added, cpu = (one - other for one, other in zip(served, direct, strict=True))
    measured = f"{added:.1f} ms more each; {cpu:.1f} ms of CPU"
    report("20,000 calls through `serve`, with faults and a function", measured, "3 ms", added < 3)


def large_result(scratch, options):
    """One trial turns 10 MB of JSON into CSV, while another makes small calls."""
    rows = {"id": "rows", "prompt": "Rows.", "check": {"called": "rows"}, "scripts": [[{"rows": {"count": 200_000}}]]}
    small = rows | {"id": "small", "scripts": [[{"rows": {"count": 1}}] * 1000]}
    server = "server=stdio", f"server.command=[python,{HERE / 'rows_server.py'}]"
    store = tempfile.mkdtemp(dir=scratch)
    measure(*EVALKIT, as_setting(scratch, [rows, small]), *server, "output.format=csv", f"results={store}")
    longest = evalkit.load(store).calls.query("task == 'small'").seconds.max()
    report("The longest small call, beside a result of 10 MB", f"{longest:.2f} s", "0.5 s", longest < 0.5)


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
    if options.inspect:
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
    """The commands that read a study of the usual size, against the imports that none of them could do without."""
    if not (store := scratch / "desk").exists():
        measure("env", f"PYTHONPATH={HERE.parent}", sys.executable, HERE / "desk_study.py", store)
    targets = {"compare": 2, "show": 2, "studies": 2, "explain": 2, "report": 3}
    commands = [[*EVALKIT, command, "--results", store] for command in targets]
    floor, *costs = in_turns(2 * options.rounds + 1, [sys.executable, "-c", "import pandas, duckdb"], *commands)
    report("Importing pandas and DuckDB", f"{floor.seconds:.2f} s")
    for (command, most), cost in zip(targets.items(), costs, strict=True):
        report_ratio(f"`evalkit {command}`, 900 trials", cost, floor, most)


def million(scratch, options):
    """The last release writes the store, since it cannot read today's format."""
    python = python_with(LAST_RELEASE, scratch)
    if not (store := scratch / "million").exists():
        measure(*python, HERE / "large_store.py", store, 1_000_000)
    compare = "compare", "--results", store
    before, now = in_turns(options.rounds, [*python, "-m", "evalkit", *compare], [*EVALKIT, *compare])
    measured, released = (f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB" for cost in (now, before))
    met = now.seconds < 3 and now.megabytes < 1000
    report("`evalkit compare`, 1,000,000 trials", f"{measured}; {LAST_RELEASE}: {released}", "3 s, 1 GB", met)
    cost = typical(options.rounds, *EVALKIT, "report", "--results", store)
    measured = f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB"
    report("`evalkit report`, 1,000,000 trials", measured, "10 s", cost.seconds <= 10)


def scaling(scratch, options):
    costs = []
    for studies in (20, 200):
        store = tempfile.mkdtemp(dir=scratch)
        measure(sys.executable, HERE / "large_store.py", store, studies * 400, studies)
        costs.append(typical(options.rounds, *EVALKIT, tasks(scratch, 10), f"results={store}"))
    report_growth("10 trials into a store of 20 → 200 studies", *costs, 1.2)


PARTS = {
    part.__name__: part
    for part in (
        first_calls,
        slow_start,
        gate_cost,
        serving,
        serving_with_faults,
        large_result,
        scripted,
        waiting,
        startup,
        reading,
        million,
        scaling,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--inspect", type=lambda path: Path(path).absolute(), help="a Python that has inspect-ai")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work here, and use its stores again next time")
    options = parser.parse_args()
    compileall.compile_dir(HERE.parent / "evalkit", quiet=1)  # as pip does on installing
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        (scratch := Path(options.keep or temporary).absolute()).mkdir(parents=True, exist_ok=True)
        for name in options.parts or PARTS:
            PARTS[name](scratch, options)
