"""Work that builds on what earlier calls left in memory."""

from statistics import mean

from . import Answers, Data, totals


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
