"""Files for which one language is a much better fit than another."""

import json
import sqlite3
import zipfile
from contextlib import closing
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from . import Answers, Data, as_csv, day, top, totals


def trips(data: Data) -> Answers:
    tips = []
    for month in range(1, 7):
        columns = {"fare": [data.money(5, 60) for _ in range(40)]}
        if month > 2:
            columns = {"tip": [data.money(0, 9) for _ in range(40)], **columns}
            tips += columns["tip"]
        pq.write_table(pa.table(columns), data.path(f"trips/2025-0{month}.parquet"))
    return {"trips-parquet-folder": sum(tips)}


def carts(data: Data) -> Answers:
    def cart() -> dict:
        lines = [{"sku": data.code(4), "qty": data.randint(1, 5)} for _ in range(data.randint(0, 4))]
        return {"user": {"plan": data.choice(["free", "pro"]), "age": data.randint(18, 80)}, "lines": lines}

    events = [cart() for _ in range(90)]
    data.lines("carts.jsonl", map(json.dumps, events))
    pro = [line["qty"] for event in events if event["user"]["plan"] == "pro" for line in event["lines"]]
    return {"carts-nested-json": sum(pro)}


def clinic(data: Data) -> Answers:
    species = {pet: data.choice(["cat", "dog", "rabbit"]) for pet in range(1, 51)}
    visits = [(data.choice(list(species)), data.randint(25, 240)) for _ in range(140)]
    data.path("clinic.sqlite").unlink(missing_ok=True)
    with closing(sqlite3.connect(data.path("clinic.sqlite"))) as database, database:
        database.executescript("CREATE TABLE pets (id, species); CREATE TABLE visits (pet_id, fee)")
        database.executemany("INSERT INTO pets VALUES (?, ?)", species.items())
        database.executemany("INSERT INTO visits VALUES (?, ?)", visits)
    return {"clinic-sqlite": sum(fee for pet, fee in visits if species[pet] == "rabbit")}


def hike(data: Data) -> Answers:
    steps = [data.randint(-14, 19) for _ in range(120)]
    heights = [640 + sum(steps[:count]) for count in range(len(steps) + 1)]
    points = [f'<trkpt lat="{46 + n / 1e3:.3f}" lon="8.0"><ele>{ele}</ele></trkpt>' for n, ele in enumerate(heights)]
    opening = '<gpx xmlns="http://www.topografix.com/GPX/1/1"><wpt lat="46.5" lon="8.1"><ele>2970</ele></wpt>'
    data.lines("hike.gpx", [opening, "<trk><trkseg>", *points, "</trkseg></trk></gpx>"])
    return {"hike-xml-ascent": sum(step for step in steps if step > 0)}


def access(data: Data) -> Answers:
    hits = [
        (f"192.0.2.{data.randint(10, 39)}", data.choice(["/", "/search", "/item/500"]), status, data.randint(200, 999))
        for status in data.choices([200, 404, 500, 503], [12, 2, 2, 1], k=310)
    ]
    form = '{} - - [03/Mar/2025:10:00:00 +0000] "GET {} HTTP/1.1" {} {}'
    data.lines("access.log", (form.format(*hit) for hit in hits))
    return {
        "access-failing-client": top(totals((client, status >= 500) for client, _, status, _ in hits)),
        "access-median-size": median(size for _, path, status, size in hits if (path, status) == ("/search", 200)),
    }


def payroll(data: Data) -> Answers:
    rows = [(data.randint(10_000, 99_999), data.choice("FP"), data.randint(90_000, 700_000)) for _ in range(60)]
    data.lines("payroll.dat", (f"{person}{day(30):%Y%m%d}{kind}{cents:08}" for person, kind, cents in rows))
    layout = ["1-5 employee", "6-13 pay date", "14 contract: F full time, P part time", "15-22 gross pay in cents"]
    data.lines("payroll_layout.txt", ["Positions in payroll.dat", *layout])
    return {"payroll-fixed-width": sum(cents for _, kind, cents in rows if kind == "P") / 100}


def genes(data: Data) -> Answers:
    sequences = {f"seq{n}": "".join(data.choices("ACGT", k=data.randint(150, 330))) for n in range(100, 130)}
    lines = []
    for name, bases in sequences.items():
        lines += [f">{name}", *(bases[start : start + 60] for start in range(0, len(bases), 60))]
    data.lines("genes.fasta", lines)
    shares = {name: sum(base in "GC" for base in bases) / len(bases) for name, bases in sequences.items()}
    return {"genes-gc-content": top(shares, 3)}


def harvest(data: Data) -> Answers:
    farms = {f"farm_{n}.csv": [(day(200 + d), data.randint(20, 700)) for d in range(15)] for n in range(1, 9)}
    with zipfile.ZipFile(data.path("harvest.zip"), "w") as archive:
        for name, rows in farms.items():
            archive.writestr(zipfile.ZipInfo(name), as_csv("date,kg", rows), zipfile.ZIP_DEFLATED)
    return {"harvest-zip": sum(kg for rows in farms.values() for _, kg in rows)}


def renewals(data: Data) -> Answers:
    fees = {customer: [data.randint(10, 99) + 40 * n for n in range(data.randint(1, 5))] for customer in range(1, 61)}
    rows = [(customer, 2020 + year, fee) for customer in fees for year, fee in enumerate(fees[customer])]
    data.csv("renewals.csv", "customer,year,fee", data.shuffled(rows))
    return {"renewals-given-query": sum(paid[-1] - paid[0] for paid in fees.values() if len(paid) >= 3)}
