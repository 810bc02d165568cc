"""Work that builds on what earlier calls left in memory."""

from statistics import mean, median

from . import Answers, Data, lehmer, totals


def feed(data: Data) -> Answers:
    sizes = [lehmer(60_013, n) % 900 + 1 for n in range(1, 401)]
    return {"feed-read-once": sum(size for size in sizes if size > median(sizes))}


def pages(data: Data) -> Answers:
    return {"pages-follow-cursor": sum(lehmer(7351, n) % 500 for n in range(1, 7 * 25 + 1))}


def tank(data: Data) -> Answers:
    level = lehmer(8081, 50) % 5000 + 3000
    level += level // 4
    return {"tank-successive-changes": level - level // 3 + 215}


def forecaster(data: Data) -> Answers:
    return {"forecaster-load-once": max(lehmer(1913, 1000 + store) % 10_000 for store in (12, 57, 88))}


def lab(data: Data) -> Answers:
    samples = [(f"S{n}", data.choice("ABC"), round(data.gauss(40, 9), 2)) for n in range(100)]
    spikes = [(f"X{n}", data.choice("ABC"), data.money(300, 900)) for n in range(5)]
    data.csv("assays.csv", "sample,batch,value", data.shuffled(samples + spikes + data.sample(samples, 20)))
    means = [mean(value for _, batch, value in samples if batch == name) for name in "ABC"]
    return {"assays-clean-in-stages": max(means) - min(means)}


def stock(data: Data) -> Answers:
    counts = {f"K{n}": data.randint(0, 60) for n in range(10, 50)}
    moves = [(data.choice(list(counts)), data.randint(-25, 20)) for _ in range(90)]
    data.csv("opening_stock.csv", "item,units", counts.items())
    data.csv("movements.csv", "item,change", moves)
    closing = totals([*counts.items(), *moves])
    return {"stock-update-then-reorder": sum(30 - max(0, units) for units in closing.values() if units < 10)}
