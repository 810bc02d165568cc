"""Statistics."""

from collections import Counter
from math import prod, sqrt
from statistics import correlation, linear_regression, mean, variance

from . import Answers, Data


def flats(data: Data) -> Answers:
    areas = [data.randint(25, 140) for _ in range(90)]
    floors = [max(0, round(area / 25 + data.gauss(0, 2))) for area in areas]
    rents = [round(200 + 9 * a + 30 * f + data.gauss(0, 90)) for a, f in zip(areas, floors, strict=True)]
    data.csv("flats.csv", "area_m2,floor,rent", zip(areas, floors, rents, strict=True))
    slope, intercept = linear_regression(areas, rents)
    # Regressing on the part of floor that area does not explain gives floor's coefficient in the joint model.
    lean, level = linear_regression(areas, floors)
    residuals = [floor - level - lean * area for area, floor in zip(areas, floors, strict=True)]
    return {"flats-predict-rent": intercept + 85 * slope, "flats-floor-effect": linear_regression(residuals, rents)[0]}


def fertiliser(data: Data) -> Answers:
    old, new = ([round(data.gauss(*shape), 1) for _ in range(n)] for shape, n in (((50, 3), 40), ((55, 9), 18)))
    rows = [("old", crop) for crop in old] + [("new", crop) for crop in new]
    data.csv("yields.csv", "fertiliser,crop_kg", data.shuffled(rows))
    return {"yields-welch": abs(mean(new) - mean(old)) / sqrt(variance(old) / len(old) + variance(new) / len(new))}


def travel(data: Data) -> Answers:
    towns = {"Alby": [5, 3, 2], "Brock": [3, 3, 4], "Crane": [2, 5, 3]}
    rows = [(town, data.choices(["bike", "bus", "car"], towns[town])[0]) for town in data.choices(list(towns), k=240)]
    data.csv("travel.csv", "town,mode", rows)
    by_town, by_mode = Counter(town for town, _ in rows), Counter(mode for _, mode in rows)
    shares = sum(count**2 / (by_town[town] * by_mode[mode]) for (town, mode), count in Counter(rows).items())
    return {"travel-chi-square": len(rows) * (shares - 1)}


def wines(data: Data) -> Answers:
    prices = [round(5 * 1.05 ** data.randint(0, 70)) for _ in range(70)]
    ratings = [round(80 + price**0.4 + data.gauss(0, 2)) for price in prices]
    data.csv("wines.csv", "price,rating", zip(prices, ratings, strict=True))

    def ranks(values: list[int]) -> list[float]:
        return [sum(other < value for other in values) + (values.count(value) + 1) / 2 for value in values]

    return {"wines-rank-correlation": correlation(ranks(prices), ranks(ratings))}


def pumps(data: Data) -> Answers:
    lives = [(round(data.expovariate(1 / 40)) + 1, data.randint(10, 90)) for _ in range(120)]
    rows = [(min(life, watched), int(life <= watched)) for life, watched in lives]
    data.csv("pumps.csv", "months,failed", rows)
    hazards = (rows.count((month, 1)) / sum(months >= month for months, _ in rows) for month in range(1, 37))
    return {"pumps-survival": prod(1 - hazard for hazard in hazards)}


def households(data: Data) -> Answers:
    rows = [(data.randint(9000, 120_000), data.randint(1, 40)) for _ in range(150)]
    data.csv("households.csv", "income,weight", rows)
    everyone = sorted(income for income, weight in rows for _ in range(weight))
    return {"households-weighted-median": everyone[(len(everyone) - 1) // 2]}
