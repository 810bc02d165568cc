from itertools import combinations

STDIO = "server=stdio", "server.command=[python,-S,server/ledger.py]"


def at(ledger, piece="{trial}"):
    """The settings of a server whose backend is that piece of the ledger."""
    return *STDIO, f"server.set_env.LEDGER_URL={ledger.url}/{piece}"


def task(*steps, **keys):
    return {"id": "t", "prompt": "Go.", "check": {"max_calls": 9}, "scripts": [list(steps)] if steps else [], **keys}


def put(key="a", value="1"):
    return {"put": {"key": key, "value": value}}


def overlapped(results):
    rows = results.rows("SELECT started_at, finished_at FROM trials")
    return any(
        one["started_at"] < other["finished_at"] and other["started_at"] < one["finished_at"]
        for one, other in combinations(rows, 2)
    )
