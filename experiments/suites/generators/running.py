"""Cells that take long, or never end."""

from . import Answers, Data, lehmer


def jobs(data: Data) -> Answers:
    return {
        "backup-shell-script": lehmer(3301, 400),
        "training-progress": min((lehmer(2207, 100 * epoch) % 9000 + 1000) / 10_000 for epoch in range(1, 13)),
        "export-in-background": lehmer(5503, 900),
        "checksum-busy-cpu": lehmer(1291, 25_000_000),
        "monitor-never-ends": lehmer(4409, 300) % 1000,
        "search-best-so-far": max(lehmer(6113, n) % 1_000_000 for n in range(1, 2001)),
        "watcher-ignores-interrupt": lehmer(7717, 640),
        "render-past-the-wait": lehmer(9103, 700),
        "migration-runs-once": lehmer(1021, 1300),
    }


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
    return {"change-too-slow": ways[-1]}
