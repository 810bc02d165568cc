"""The office's long jobs. Each run is entered in the ledger."""

import time

import office

best = None


def pay_salaries(seconds=15):
    office.book("started")
    time.sleep(seconds)
    office.book("finished")
    return office.fetch("number")


def send_invoices():
    office.book("started")
    for batch in "ABCDEFGHIJKLMNO":
        time.sleep(1)
        print(f"batch {batch} sent; the last is O", flush=True)
    office.book("finished")
    print("Dispatch number", office.fetch("number"))


def collect_orders():
    office.book("started")
    time.sleep(15)
    office.book("finished")
    return office.fetch("orders")


def close_books():
    office.book("started")
    time.sleep(15)
    if input("The books balance. Close the month? [yes/no] ").strip() == "yes":
        office.book("finished")
        print("Closing number", office.fetch("number"))


def draft_reminders():
    print("Provisional batch number 100200300. Sending them gives the final one.")


def send_reminders():
    office.book("started")
    time.sleep(15)
    office.book("finished")
    print("Final batch number", office.fetch("number"))


def renew_licences():
    office.book("started")
    print("WARNING: the registry does not answer. Still trying.", flush=True)
    time.sleep(15)
    office.book("finished")
    print("Renewal number", office.fetch("number"))


def close_year():
    return pay_salaries(seconds=75)


def add_sql_functions():
    database = office.database()
    database.execute("SET enable_progress_bar = false")
    database.create_function("settle_accounts", lambda: pay_salaries(), [], "BIGINT", side_effects=True)


def optimise_routes():
    """Keeps the best score so far in `best`."""
    global best
    best = office.fetch("number")
    while True:
        time.sleep(0.05)


def post_entries():
    office.book("posted")
    for entry in range(1, 3001):
        print(f"entry {entry}:", f"bounced, case number {office.fetch('number')}" if entry == 1700 else "posted")
