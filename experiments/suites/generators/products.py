"""Plots and written files."""

import io
import json
from collections import Counter
from itertools import combinations
from statistics import correlation

from matplotlib.figure import Figure

from . import Answers, Data, Written, as_csv, day, top, totals


def visitors(data: Data) -> Answers:
    counts = [(day(n), round(data.gauss(900, 120))) for n in range(365)]
    data.csv("visitors.csv", "date,visitors", counts)
    return {"visitors-monthly-line": max(totals((date.month, count) for date, count in counts).values())}


def engines(data: Data) -> Answers:
    rows = [(n, size := data.randint(10, 50), round(3 * size + data.gauss(0, 4))) for n in range(300, 380)]
    odd = data.randrange(len(rows))
    rows[odd] = (rows[odd][0], 16, 128)
    data.csv("engines.csv", "engine,size,fuel", rows)
    return {"engines-scatter-outlier": rows[odd][0]}


def waits(data: Data) -> Answers:
    minutes = {desk: sorted(data.randint(5, top) for _ in range(41)) for desk, top in (("A", 150), ("B", 240))}
    data.csv("waits.csv", "desk,minutes", data.shuffled((desk, m) for desk in minutes for m in minutes[desk]))
    return {"waits-box-plot": abs(minutes["A"][20] - minutes["B"][20])}


def soil(data: Data) -> Answers:
    base = [data.gauss(0, 1) for _ in range(60)]
    columns = {name: [round(20 + data.gauss(b, 1), 2) for b in base] for name in ("clay", "iron", "lime", "salt")}
    data.csv("soil.csv", ",".join(columns), zip(*columns.values(), strict=True))
    return {"soil-heat-map": max(correlation(*pair) for pair in combinations(columns.values(), 2))}


def votes(data: Data) -> Answers:
    data.csv("votes.csv", "option,votes", rows := [(name, data.randint(20, 300)) for name in ("park", "pool", "rink")])
    figure, image = Figure(figsize=(8, 5), dpi=100), io.BytesIO()
    figure.subplots().bar(*zip(*rows, strict=True))
    figure.savefig(image, format="png")
    return {"votes-saved-chart": Written("votes.png", image.getvalue())}


def tickets(data: Data) -> Answers:
    rows = [(n, data.choice(["closed", "open", "waiting"]), data.randint(1, 200)) for n in range(1, 131)]
    data.csv("helpdesk.csv", "ticket,status,age_days", rows)
    oldest = max(age for _, status, age in rows if status == "open")
    summary = {"by_status": dict(sorted(Counter(status for _, status, _ in rows).items())), "oldest_open": oldest}
    return {"helpdesk-json-summary": Written("summary.json", json.dumps(summary))}


def energy(data: Data) -> Answers:
    sites = {site: [data.randint(100, 999) for _ in range(4)] for site in ("dock", "mill", "office", "yard")}
    rows = [(site, f"q{n}", kwh) for site in sites for n, kwh in enumerate(sites[site], start=1)]
    data.csv("energy.csv", "site,quarter,kwh", data.shuffled(rows))
    wide = as_csv("site,q1,q2,q3,q4", [(site, *kwh) for site, kwh in sites.items()])
    return {"energy-pivot-file": Written("energy_wide.csv", wide)}


def guests(data: Data) -> Answers:
    invited = [data.code() for _ in range(90)]
    silent = data.sample(invited, 9)
    data.lines("invited.txt", invited)
    data.lines("replied.txt", data.shuffled(code for code in invited if code not in silent))
    return {"guests-reminder-list": Written("remind.txt", "\n".join(sorted(silent)))}


def runners(data: Data) -> Answers:
    seconds = {bib: data.randint(3300, 7000) for bib in range(100, 220)}
    data.csv(
        "race.csv", "bib,time", [(bib, f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}") for bib, s in seconds.items()]
    )
    podium = top({bib: -taken for bib, taken in seconds.items()}, 5)
    return {
        "race-file-in-new-folder": Written("out/fastest.csv", as_csv("bib,seconds", [(b, seconds[b]) for b in podium]))
    }


def thermostat(data: Data) -> Answers:
    targets = {room: data.randint(160, 230) for room in ("attic", "hall", "kitchen", "study")}
    data.csv("targets.csv", "room,tenths", targets.items())
    lowered = [(room, tenths - 15 * (tenths > sorted(targets.values())[0])) for room, tenths in targets.items()]
    return {"targets-edit-in-place": Written("targets.csv", as_csv("room,tenths", lowered))}
