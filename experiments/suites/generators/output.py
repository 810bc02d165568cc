"""Output that is longer than a reply can hold."""

import json
from statistics import pstdev

from . import Answers, Data, top


def survey(data: Data) -> Answers:
    columns = {f"q{n}": [data.randint(1, 9) for _ in range(12)] for n in range(1, 701)}
    data.csv("wide.csv", ",".join(columns), zip(*columns.values(), strict=True))
    return {"wide-most-varied": top({name: pstdev(values) for name, values in columns.items()})}


def contract(data: Data) -> Answers:
    subjects, duties = ["The supplier", "The buyer", "Each party"], ["keep records", "give notice", "insure the goods"]
    clauses = [
        f"{data.choice(subjects)} shall {data.choice(duties)} for {data.randint(2, 90)} days." for _ in range(400)
    ]
    penalty = data.randint(1100, 9900)
    clauses[140] = f"Each day of late delivery costs the supplier {penalty + 725} euros."
    clauses[263] = f"In clause 141, the daily sum is amended to {penalty} euros."
    data.lines("contract.txt", (f"{n}. {clause}" for n, clause in enumerate(clauses, start=1)))
    return {"contract-buried-amendment": penalty}


def settings(data: Data) -> Answers:
    services = {f"svc{n}": {"port": 8000 + n, "pool": {"size": data.randint(100, 999)}} for n in range(260)}
    data.lines("services.json", [json.dumps({"services": services, "default": "svc131"}, separators=(",", ":"))])
    return {"services-one-long-line": services["svc131"]["pool"]["size"]}


def raffle(data: Data) -> Answers:
    tickets = [(ticket, data.random() < 0.12) for ticket in sorted(data.sample(range(1000, 9999), 300))]
    data.csv("raffle.csv", "ticket,prize", data.shuffled((ticket, "hamper" if won else "") for ticket, won in tickets))
    return {"raffle-list-every-winner": [ticket for ticket, won in tickets if won]}
