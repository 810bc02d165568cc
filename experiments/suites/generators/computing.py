"""Questions that mention no file and no tool: some need one, and some do not."""

from datetime import date, timedelta
from fractions import Fraction
from itertools import combinations
from math import comb, isqrt, sin

from . import Answers, Data


def arithmetic(data: Data) -> Answers:
    power, digits = 37**413, 0
    while power:
        power, digit = divmod(power, 10)
        digits += digit
    odd = range(3_141_001, 3_183_000, 2)
    rate = Fraction(437, 120_000)
    growth = (1 + rate) ** 101
    return {
        "primes-in-range": sum(all(n % d for d in range(3, isqrt(n) + 1, 2)) for n in odd),
        "power-digit-sum": digits,
        "mortgage-balance": float(287_350 * growth - 1710 * (growth - 1) / rate),
        "dice-exact-ways": sum((-1) ** k * comb(14, k) * comb(52 - 6 * k, 13) for k in range(7)),
    }


def calendar(data: Data) -> Answers:
    days = (date(1987, 3, 9) + timedelta(offset) for offset in range(20_000))
    return {"bakery-nth-open-day": [day for day in days if day.weekday() < 5 and day.day not in (1, 13, 31)][8999]}


def packing(data: Data) -> Answers:
    weights = [231, 317, 293, 443, 538, 389, 631, 857, 891, 823, 177, 409, 563, 719, 271, 601]
    values = [924, 571, 493, 683, 607, 431, 677, 842, 873, 727, 311, 659, 797, 953, 389, 709]
    loads = (load for size in range(17) for load in combinations(zip(weights, values, strict=True), size))
    return {"van-best-load": max(sum(v for _, v in load) for load in loads if sum(w for w, _ in load) <= 4350)}


def equations(data: Data) -> Answers:
    anomaly = 1.0
    for _ in range(500):
        anomaly = 0.7319 + 0.8127 * sin(anomaly)
    return {"kepler-equation": anomaly}


def common_knowledge(data: Data) -> Answers:
    return {
        "tip-on-a-bill": 80 * 15 // 100,
        "median-of-five": sorted([9, 2, 14, 7, 30])[2],
        "binary-to-decimal": 8 + 2 + 1,
        "leap-day": date(2024, 2, 29),
        "alphabetical-fruit": ["apple", "mango", "pear"],
        "unit-price-comparison": "large",
    }
