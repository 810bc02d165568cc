"""The parcel locker's terminal."""

from receipts import issue


def collect():
    locker, pin = int(input("Locker number: ")), int(input("PIN: "))
    return issue(locker, pin)
