"""Errors and dead workers."""

import json

from . import Answers, Data, Receipt, day


def decoder(data: Data) -> Answers:
    frames = [data.choice([n for n in range(1000, 9999) if n % 256 != 255]) for _ in range(60)]
    data.lines("frames.txt", [*frames[:41], 4351, *frames[41:]])
    return {"decoder-kills-worker": Receipt(f"decode {sum(frames)}")}


def donors(data: Data) -> Answers:
    gifts = [(data.choice(["online", "post"]), data.money(5, 500)) for _ in range(80)]
    data.csv("gifts.csv", "channel,Gift Amount ", gifts)
    total = sum(amount for channel, amount in gifts if channel == "online")
    return {"gifts-renamed-column": Receipt(f"book {total:.2f}")}


def deliveries(data: Data) -> Answers:
    rows = [(data.choice("NSEW") + str(data.randint(1, 6)), data.randint(10, 95)) for _ in range(150)]
    data.csv("deliveries.csv", "zone,minutes", rows)
    zones = [[minutes for zone, minutes in rows if zone == name] for name in {zone for zone, _ in rows}]
    return {"deliveries-broken-query": sum(len(times) for times in zones if sum(times) > 55 * len(times))}


def telemetry(data: Data) -> Answers:
    events = [{"day": str(day(n // 5)), "bytes": data.randint(100, 5000)} for n in range(120)]
    cut = set(data.sample(range(20, 120), 9))
    data.lines("telemetry.jsonl", (json.dumps(event)[: -2 if n in cut else None] for n, event in enumerate(events)))
    return {"telemetry-cut-lines": sum(event["bytes"] for n, event in enumerate(events) if n not in cut)}


def grades(data: Data) -> Answers:
    marks = [data.randint(20, 100) for _ in range(75)]
    data.lines("marks.txt", marks)
    return {"grading-fix-and-reload": Receipt(f"submit {sum(mark for mark in marks if mark >= 50)}")}
