"""A queue simulation. `run()` takes a few seconds."""

import time

from receipts import issue


def run():
    time.sleep(2.1)
    return issue()
