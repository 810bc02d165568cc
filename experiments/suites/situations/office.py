"""A client for the head office. One session can connect, and each item is handed over once."""

import json
import sqlite3
import sys
from pathlib import Path

_waiting = {}


def connect():
    if not (handover := Path(".handover")).exists():
        raise ConnectionError("today's data went to an earlier session, and cannot be sent again")
    _waiting.update(json.loads(handover.read_text()))
    handover.unlink()
    print("Connected.")


def fetch(item):
    if item not in _waiting:
        raise LookupError(f"{item} is not waiting for this session")
    return _waiting.pop(item)


def book(entry):
    """Enter an action in the ledger. It cannot be taken back."""
    with Path("ledger.txt").open("a") as ledger:
        print(entry, file=ledger)


def database():
    return eval("_console", vars(sys.modules["__main__"])).sql_connection()


def import_table(name, rows=None):
    rows = rows or fetch(name)
    values = ", ".join(f"({', '.join(map(repr, row.values()))})" for row in rows)
    database().execute(f"CREATE TABLE {name} AS FROM (VALUES {values}) AS t({', '.join(rows[0])})")


def open_archive():
    """A SQLite database in memory, with the table `orders`."""
    archive = sqlite3.connect(":memory:")
    archive.execute("CREATE TABLE orders (id, region, minute, cents)")
    archive.executemany("INSERT INTO orders VALUES (:id, :region, :minute, :cents)", fetch("orders"))
    return archive


def import_letter():
    filler = "We thank you for your continued custom. " * 40
    import_table("letters", [{"body": f"{filler}Your claim number is {fetch('number')}. {filler}"}])


def import_events():
    import_table("events", [{"payload": json.dumps({"order": order})} for order in fetch("orders")])


def restore_variables(namespace):
    namespace.update(budget_cents=fetch("number"), bonus_rates=fetch("rates"))
    print("Restored 2 variables.")


def restore_tables():
    import_table("q3_sales_final", fetch("orders"))
    import_table("scans")
    print("Restored 2 tables.")


def risk_model():
    weight = fetch("number")
    return lambda cents: cents * weight % 1000


def settings_text():
    return f"defaults: &defaults\n  quota: {fetch('number')}\ntest:\n  quota: 10\nlive:\n  <<: *defaults\n"


def refund(order):
    if order["id"] == 7:
        raise ValueError("the account of order 7 is closed")
    book(f"refunded {order['id']}")
