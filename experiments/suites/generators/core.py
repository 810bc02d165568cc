"""The quick suite."""

from collections import Counter
from statistics import mean

from . import Answers, Data, Written, as_csv, day, top, totals


def sales(data: Data) -> Answers:
    regions = ["east", "north", "south", "west"]
    rows = sorted((day(data.randrange(60)), data.choice(regions), data.money(4, 300)) for _ in range(120))
    data.csv("sales.csv", "date,region,amount", rows)
    by_region = sorted(totals((region, amount) for _, region, amount in rows).items())
    return {
        "sales-total": sum(amount for *_, amount in rows),
        "sales-best-day": top(totals((date, amount) for date, _, amount in rows)),
        "sales-summary-file": Written(
            "by_region.csv", as_csv("region,total", [(r, round(t, 2)) for r, t in by_region])
        ),
    }


def library(data: Data) -> Answers:
    genres = {book: data.choice(["crime", "history", "poetry", "science"]) for book in range(101, 141)}
    loans = [(loan, data.choice(list(genres)), data.randint(1, 40)) for loan in range(1, 151)]
    data.csv("books.csv", "book_id,genre", genres.items())
    data.csv("loans.csv", "loan_id,book_id,days", loans)
    return {"library-history-days": sum(days for _, book, days in loans if genres[book] == "history")}


def parcels(data: Data) -> Answers:
    weights = [data.money(1, 30) for _ in range(110)]
    data.csv("parcels.csv", "parcel,kg", enumerate(weights, start=1))
    heavy = [kg for kg in weights if kg > mean(weights)]
    return {"parcels-above-average": sum(heavy)}


def commutes(data: Data) -> Answers:
    minutes = [min(59, max(1, round(data.gauss(27, 11)))) for _ in range(240)]
    data.csv("commutes.csv", "minutes", zip(minutes))
    return {"commutes-histogram": max(Counter(value // 10 for value in minutes).values())}


def rainfall(data: Data) -> Answers:
    readings = [None if data.random() < 0.1 else data.randint(0, 250) / 10 for _ in range(90)]
    data.csv("rainfall.csv", "date,mm", [(day(n), "broken" if mm is None else mm) for n, mm in enumerate(readings)])
    return {"rainfall-bad-cells": sum(mm for mm in readings if mm is not None)}


def words(data: Data) -> Answers:
    pairs = [(data.code(9), data.code(9)) for _ in range(60)]
    data.csv("barcodes.csv", "printed,scanned", pairs)
    differences = sum(a != b for printed, scanned in pairs for a, b in zip(printed, scanned, strict=True))
    return {"barcodes-missing-package": differences, "minutes-in-a-day": 24 * 60}
