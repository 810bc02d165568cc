"""Audits the accounts, noisily."""

from receipts import draw, record


def audit():
    flagged = record(draw(1000, 3000))
    for account in range(1, 4001):
        print(f"account {account}: {'MISMATCH' if account == flagged else 'in order'}")
