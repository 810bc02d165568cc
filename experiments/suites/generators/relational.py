"""Joins and windows."""

from datetime import datetime, timedelta
from itertools import accumulate, combinations, groupby, pairwise
from statistics import mean

from . import Answers, Data, day, top, totals


def shop(data: Data) -> Answers:
    customers = {f"C{number}": data.choice(["AT", "BE", "DK", "PT"]) for number in range(100, 220)}
    orders = {order: (data.choice(list(customers)), data.money(2, 15)) for order in range(5001, 5141)}
    items = [
        (order, data.choice(["garden", "kitchen", "toys"]), data.randint(1, 4), data.money(3, 80))
        for order in orders
        for _ in range(data.randint(1, 4))
    ]
    data.csv("customers.csv", "customer_id,country", customers.items())
    data.csv("orders.csv", "order_id,customer_id,shipping", [(order, *rest) for order, rest in orders.items()])
    data.csv("order_items.csv", "order_id,category,quantity,unit_price", items)
    with_toys = {order for order, category, *_ in items if category == "toys"}
    spent = totals([*orders.values(), *((orders[order][0], count * price) for order, _, count, price in items)])
    return {
        "shop-toy-shipping": sum(orders[order][1] for order in with_toys),
        "shop-never-ordered": len(customers.keys() - spent.keys()),
        "shop-top-customers": top(spent, 3),
    }


def staff(data: Data) -> Answers:
    bosses = {person: data.randint(max(1, person // 4), person - 1) if person > 1 else None for person in range(1, 161)}
    pay = {person: data.randint(300, 990) * 100 for person in bosses}
    data.csv("staff.csv", "employee_id,manager_id,salary", data.shuffled((p, bosses[p], pay[p]) for p in bosses))

    def below(boss: int) -> int:
        return sum(pay[person] + below(person) for person in bosses if bosses[person] == boss)

    return {
        "staff-division-payroll": below(4),
        "staff-outearn-manager": sum(pay[person] > pay[boss] for person, boss in bosses.items() if boss),
    }


def exchange(data: Data) -> Answers:
    rates = [
        (day(offset), currency, round(level * data.uniform(0.9, 1.1), 4))
        for currency, level in (("GBP", 1.17), ("SEK", 0.09), ("USD", 0.92))
        for offset in [0, *sorted(data.sample(range(1, 90), 20))]
    ]
    claims = [(day(data.randrange(90)), data.choice(["GBP", "SEK", "USD"]), data.money(5, 400)) for _ in range(100)]
    data.csv("rates.csv", "valid_from,currency,eur_per_unit", rates)
    data.csv("claims.csv", "date,currency,amount", claims)
    in_force = [max(rate for rate in rates if rate[1] == currency and rate[0] <= date) for date, currency, _ in claims]
    return {"exchange-rate-in-force": sum(claim[2] * rate[2] for claim, rate in zip(claims, in_force, strict=True))}


def workouts(data: Data) -> Answers:
    active = {f"M{member}": [data.random() < 0.55 for _ in range(50)] for member in range(410, 430)}
    visits = [(member, day(n)) for member, days in active.items() for n, came in enumerate(days) if came]
    data.csv("workouts.csv", "member,date", data.shuffled(visits + data.sample(visits, 60)))
    streaks = {member: max(len(list(run)) for came, run in groupby(days) if came) for member, days in active.items()}
    return {"workouts-longest-streak": [top(streaks), max(streaks.values())]}


def clicks(data: Data) -> Answers:
    gaps = {f"v{visitor}": data.choices([1, 4, 12, 30, 31, 95, 400], k=data.randint(3, 16)) for visitor in range(30)}
    start = datetime(2025, 3, 3, 8)
    rows = [(visitor, start + timedelta(minutes=at)) for visitor in gaps for at in accumulate(gaps[visitor])]
    data.csv("clicks.csv", "visitor,time", data.shuffled(rows))
    return {"clicks-sessions": sum(1 + sum(gap > 30 for gap in waits[1:]) for waits in gaps.values())}


def fund(data: Data) -> Answers:
    prices = [round(price, 2) for price in accumulate((data.gauss(0.05, 1.6) for _ in range(199)), initial=100)]
    data.csv("fund.csv", "date,price", data.shuffled((day(n), price) for n, price in enumerate(prices)))
    return {
        "fund-moving-average": max(mean(prices[start : start + 7]) for start in range(len(prices) - 6)),
        "fund-drawdown": max(100 * (1 - later / earlier) for earlier, later in combinations(prices, 2)),
    }


def rooms(data: Data) -> Answers:
    starts = [(data.choice("ABCDE"), data.randrange(120)) for _ in range(110)]
    stays = [(room, start, start + data.randint(1, 6)) for room, start in starts]
    data.csv("stays.csv", "id,room,arrive,depart", [(n, r, day(a), day(d)) for n, (r, a, d) in enumerate(stays, 1)])
    nights = [{(room, night) for night in range(arrive, depart)} for room, arrive, depart in stays]
    return {"rooms-double-booked": sum(bool(one & other) for one, other in combinations(nights, 2))}


def contest(data: Data) -> Answers:
    scores = {f"heat-{heat}": [data.randint(8, 19) * 5 for _ in range(12)] for heat in range(1, 16)}
    data.csv("contest.csv", "heat,score", data.shuffled((heat, score) for heat in scores for score in scores[heat]))
    return {"contest-runners-up": sum(sorted(set(heat))[-2] for heat in scores.values())}


def meters(data: Data) -> Answers:
    used = {f"E{meter}": [data.randint(40, 900) for _ in range(12)] for meter in range(1, 13)}
    dials = {meter: [n % 10_000 for n in accumulate(used[meter], initial=data.randrange(10_000))] for meter in used}
    rows = [(meter, day(30 * n), dial) for meter in dials for n, dial in enumerate(dials[meter])]
    data.csv("meters.csv", "meter,date,dial", data.shuffled(rows))
    return {"meters-rollover": sum(map(sum, used.values()))}


def ferries(data: Data) -> Answers:
    layers = [["Start"], *([f"P{layer}{n}" for n in range(6)] for layer in range(1, 6)), ["End"]]
    fares = {(a, b): data.randint(11, 95) for here, there in pairwise(layers) for a in here for b in there}
    data.csv("ferries.csv", "origin,destination,fare", data.shuffled((*leg, fare) for leg, fare in fares.items()))
    cheapest = {"Start": 0}
    for here, there in pairwise(layers):
        cheapest |= {b: min(cheapest[a] + fares[a, b] for a in here) for b in there}
    return {"ferries-cheapest-route": cheapest["End"]}
