"""The boiler's monitor. `readings` keeps what has been printed."""

import time

from receipts import draw, record

readings = []


def watch():
    readings.clear()
    while True:
        readings.append(record(draw(10_000, 100_000), len(readings) + 1))
        print(f"reading {len(readings)}: {readings[-1]}", flush=True)
        time.sleep(0 if len(readings) < 3 else 0.5)
