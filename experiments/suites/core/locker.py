"""The parcel locker's terminal."""


def collect():
    state = int(input("Locker number: ")) * 10_000 + int(input("PIN: "))
    for _ in range(200):
        state = state * 16807 % 2147483647
    return state % 1_000_000
