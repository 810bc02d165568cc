"""A toy safe. Its dial goes from 1 to 8, and it allows four tries."""


def crack():
    state = 8353
    for _ in range(210):
        state = state * 16807 % 2147483647
    for _ in range(4):
        guess = int(input("Dial (1-8): "))
        if guess == state % 8 + 1:
            return state
        print("higher" if guess <= state % 8 else "lower")
    raise RuntimeError("the safe has locked")
