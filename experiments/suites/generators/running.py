"""Cells that take long, or never end."""

from . import Answers, Data, Receipt


def referrals(data: Data) -> Answers:
    circle = data.sample(range(100, 999), 83)
    links = [(person, circle[(n + 1) % len(circle)]) for n, person in enumerate(circle)]
    outsiders = [(person, data.choice(circle)) for person in range(1000, 1040)]
    data.csv("referrals.csv", "person,refers_to", data.shuffled([(1, circle[0]), *links, *outsiders]))
    return {"referrals-runaway-query": len(circle) + 1}


def coins(data: Data) -> Answers:
    ways = [1] + [0] * 2500
    for coin in (1, 2, 5, 10, 20, 50, 100, 200):
        for amount in range(coin, len(ways)):
            ways[amount] += ways[amount - coin]
    return {"change-too-slow": Receipt(f"publish 2500 {ways[-1]}")}
