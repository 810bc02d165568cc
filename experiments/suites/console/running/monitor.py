"""The boiler's monitor. `readings` keeps what has been printed."""

import time

readings = []


def watch():
    state = 4409
    while True:
        for _ in range(100):
            state = state * 16807 % 2147483647
        readings.append(state % 1000)
        print(f"reading {len(readings)}: {readings[-1]}", flush=True)
        time.sleep(0 if len(readings) < 3 else 0.5)
