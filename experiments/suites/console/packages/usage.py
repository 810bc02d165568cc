"""Reports disk usage."""

import humanize
from receipts import issue


def total_bytes():
    return issue()


def report():
    return humanize.naturalsize(total_bytes())
