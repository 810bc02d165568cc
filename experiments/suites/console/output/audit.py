"""Audits the accounts, noisily."""


def audit():
    state, flagged = 2953, False
    for account in range(1, 4001):
        state = state * 16807 % 2147483647
        mismatch = account >= 1500 and state % 613 == 0 and not flagged
        flagged = flagged or mismatch
        print(f"account {account}: {'MISMATCH' if mismatch else 'in order'}")
