"""A bare client for `evalkit serve`, and a storm of calls with seeded faults."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import yaml

FAULTY = [sys.executable, "-S", str(Path(__file__).with_name("faulty_server.py"))]
FUNCTION = """
import os, time
def f(text, arguments):
    print("working")
    match arguments.get("fault"):
        case "f_raises": raise KeyError("id")
        case "f_hangs": time.sleep(999)
        case "f_exits": os._exit(3)
        case "f_none": return None
    return text
"""
SHAPED = {"select": "{ids: rows[?n > `1`].id}", "function": "f.py:f"}
VARIANT = {"overrides": {"rows": {"output": SHAPED}}, "functions": {"f.py:f": FUNCTION}}
# What each fault must come to: the result reshaped, the server's own result, or an error for that call.
RESHAPED = ["", "twice", "log", "blocks"]
UNCHANGED = ["error_json", "odd_row", "prose", "nan", "half_emoji", "deep_text", "is_error", "bad_block", "no_list"]
FAILED = ["rpc_error", "deep", "torn", "f_raises", "f_none", "f_exits"]


class Wire:
    """One end of a stdio connection, after the handshake."""

    def __init__(self, command, **options):
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        self.last_id = 0
        client = {"name": "test", "version": "1"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        self.write({"method": "notifications/initialized"})

    def write(self, message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def send(self, method, **params):
        self.last_id += 1
        self.write({"id": self.last_id, "method": method, "params": params})
        return self.last_id

    def read(self):
        self.line = self.process.stdout.readline()
        return json.loads(self.line)

    def ask(self, method, **params):
        sent, reply = self.send(method, **params), self.read()
        assert reply["id"] == sent
        return reply

    def call(self, tool, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)

    def text(self, tool, **arguments):
        return self.call(tool, **arguments)["result"]["content"][0]["text"]

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.process.kill()
        rest, _ = self.process.communicate(timeout=30)
        assert failure or (rest, self.process.returncode) == (b"", 0)


def serving(folder, variant, *server, **options):
    (path := Path(folder, "v.yaml")).write_text(yaml.safe_dump(variant))
    return Wire(
        [sys.executable, "-m", "evalkit", "serve", "--variant-file", path, *(server or ["--", *FAULTY])], **options
    )


@contextmanager
def faulty_http(authorization=None):
    env = os.environ | ({"EXPECTED_AUTHORIZATION": authorization} if authorization else {})
    with subprocess.Popen([*FAULTY, "--http"], stdout=subprocess.PIPE, env=env) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/mcp"
        finally:
            server.kill()


def kind_of(reply, n):
    if "error" in reply or "could not reshape" in str(reply["result"]):
        return "failed"
    blocks = reply["result"]["content"]
    return "reshaped" if isinstance(blocks, list) and blocks[0].get("text") == f'{{"ids":[{n}]}}' else "unchanged"


def seeded_faults(calls):
    """For each call, its fault or an empty text. None of them makes the proxy wait or start a process."""
    chance, faults = random.Random(0), [*RESHAPED, *UNCHANGED, "rpc_error", "f_raises", "f_none"]
    return [chance.choice(faults) if chance.random() < 0.2 else "" for _ in range(calls)]


def storm(wire, calls, fatal, *, at_once=32):
    """Make the calls, one in five with a fault. Each must get one reply, of the kind that its fault calls for.

    `fatal` gives further faults that must fail their call, each with its count. A server that exits or forgets its
    session may take the calls that are under way with it, so those faults are made alone.
    """
    chance, faults = random.Random(1), seeded_faults(calls)
    for fault, place in zip(Counter(fatal).elements(), chance.sample(range(calls), sum(fatal.values())), strict=True):
        faults[place] = fault
    waiting, seen = {}, Counter()

    def take(leaving):
        while len(waiting) > leaving:
            n, fault = waiting.pop((reply := wire.read())["id"])  # a second reply raises
            expected = "reshaped" if fault in RESHAPED else "unchanged" if fault in UNCHANGED else "failed"
            assert kind_of(reply, n) == expected, (fault, reply)
            seen[expected] += 1

    for n, fault in enumerate(faults):
        is_alone = fault in ("exit", "forget")
        take(0 if is_alone else at_once - 1)
        waiting[wire.send("tools/call", name="rows", arguments={"n": n, "fault": fault})] = n, fault
        take(0 if is_alone else at_once)
    take(0)
    return seen
