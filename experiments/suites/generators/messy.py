"""Tables that give a wrong answer to whoever reads them without looking."""

from datetime import UTC, datetime, timedelta, timezone
from statistics import mean

from . import Answers, Data, day, top, totals


def invoices(data: Data) -> Answers:
    amounts = [data.money(20, 1500) for _ in range(70)]
    german = [f"{amount:,.2f}".translate(str.maketrans(",.", ".,")) for amount in amounts]
    data.lines("rechnungen.csv", ["Nr;Betrag", *(f"{n};{amount}" for n, amount in enumerate(german, start=1))])
    return {"invoices-decimal-commas": sum(amounts)}


def buoy(data: Data) -> Answers:
    readings = [None if n > 30 and data.random() < 0.08 else round(data.gauss(11, 3), 1) for n in range(200)]
    data.csv("buoy.csv", "hour,water_temp_c", [(n, -999 if c is None else c) for n, c in enumerate(readings)])
    return {"buoy-sentinel": mean(celsius for celsius in readings if celsius is not None)}


def accounts(data: Data) -> Answers:
    history = {f"A{n}": [data.money(0, 900) for _ in range(data.randint(1, 4))] for n in range(200, 260)}
    rows = [
        (account, day(offset), balance)
        for account, balances in history.items()
        for offset, balance in zip(sorted(data.sample(range(200), len(balances))), balances, strict=True)
    ]
    data.csv("balances.csv", "account,updated,balance", data.shuffled(rows + data.sample(rows, 25)))
    return {"balances-latest": sum(balances[-1] for balances in history.values())}


def budget(data: Data) -> Answers:
    costs = {team: [data.randint(200, 9000) for _ in range(14)] for team in ("Design", "Legal", "Sales", "Support")}
    lines = ["Spending report 2025,,", "Exported from the ledger,,", ",,", "team,item,cost"]
    for team, amounts in costs.items():
        lines += [f"{'' if n else team},{data.code(4)},{amount}" for n, amount in enumerate(amounts)]
        lines += [f",Subtotal,{sum(amounts)}", ",,"]
    data.lines("spending.csv", [*lines, f",Grand total,{sum(map(sum, costs.values()))}"])
    return {
        "spending-subtotals": mean(amount for amounts in costs.values() for amount in amounts),
        "spending-merged-cells": max(costs["Sales"]),
    }


def freight(data: Data) -> Answers:
    sizes = {"kg": (1, 80), "g": (200, 9000), "t": (1, 2)}
    loads = [(data.money(*sizes[unit]), unit) for unit in ["kg"] * 12 + data.choices(list(sizes), [6, 3, 1], k=70)]
    data.csv("freight.csv", "crate,weight", [(n, f"{size} {unit}") for n, (size, unit) in enumerate(loads, start=1)])
    return {"freight-mixed-units": sum(size * {"kg": 1, "g": 0.001, "t": 1000}[unit] for size, unit in loads)}


def ledger(data: Data) -> Answers:
    amounts = [data.money(-2500, 3000) for _ in range(80)]
    cells = [f"(${-amount:,.2f})" if amount < 0 else f"${amount:,.2f}" for amount in amounts]
    data.csv("ledger.csv", "entry,amount", enumerate(cells, start=1))
    return {"ledger-parentheses": sum(amounts)}


def subscribers(data: Data) -> Answers:
    people = [f"{data.code(5).lower()}@example.org" for _ in range(137)]
    spellings = [str.upper, str.title, " {}".format, "{} ".format, str]
    again = [data.choice(spellings)(address) for address in data.choices(people, k=90)]
    data.csv("subscribers.csv", "signup,email", enumerate(data.shuffled([*people, *again, "", "", ""]), start=1))
    return {"subscribers-distinct": len(set(people))}


def parts(data: Data) -> Answers:
    prices = {f"{number:0{width}}": data.money(1, 60) for number in range(11, 41) for width in (2, 4)}
    picks = [(data.choice(list(prices)), data.randint(1, 9)) for _ in range(70)]
    data.csv("part_prices.csv", "part,price", data.shuffled(prices.items()))
    data.csv("picks.csv", "part,quantity", picks)
    return {"parts-leading-zeros": sum(prices[part] * quantity for part, quantity in picks)}


def visas(data: Data) -> Answers:
    rows = [(n, data.choice(["BW", "NA", "NO", "ZA", "ZM", ""]), data.randint(3, 90)) for n in range(1, 181)]
    data.csv("visas.csv", "visa,country,days", rows)
    return {"visas-namibia": sum(days for _, country, days in rows if not country)}


def repairs(data: Data) -> Answers:
    jobs = [(day(data.randrange(365)), data.randint(30, 400)) for _ in range(160)]
    forms = ["%Y-%m-%d", "%d/%m/%Y", "%d %b %Y"]
    data.csv("repairs.csv", "date,cost", [(date.strftime(data.choice(forms)), cost) for date, cost in jobs])
    return {"repairs-mixed-dates": sum(cost for date, cost in jobs if date.month == 3)}


def feedback(data: Data) -> Answers:
    phrases = ["Quick, friendly", 'They said "tomorrow"', "Too cold", "12,3,ok", "Would come again"]
    comments = ["\n".join(data.sample(phrases, data.randint(1, 3))) for _ in range(93)]
    rows = [(data.code(), data.randint(1, 5), comment) for comment in comments]
    data.csv("feedback.csv", "reference,stars,comment", rows)
    return {"feedback-line-breaks": len(rows)}


def branches(data: Data) -> Answers:
    rows = [(data.choice(["Malmö", "Malmo Park", "Umeå", "Växjö"]), data.randint(5, 300)) for _ in range(80)]
    data.lines("branches.txt", ["\ufeffbranch\tvisitors", *(f"{name}\t{count}" for name, count in rows)], "utf-16-le")
    return {"branches-utf16": totals(rows)["Malmö"]}


def alerts(data: Data) -> Answers:
    times = [datetime(2025, 6, 1, tzinfo=UTC) + timedelta(minutes=data.randrange(8 * 1440)) for _ in range(260)]
    zones = [timezone(timedelta(hours=hours)) for hours in (-8, -5, 2, 9)]
    data.csv("alerts.csv", "raised_at", [[time.astimezone(data.choice(zones)).isoformat()] for time in times])
    per_day = totals((time.date(), 1) for time in times)
    return {"alerts-time-zones": [top(per_day), max(per_day.values())]}
