"""Clears the cache, once the operator has confirmed it."""


def purge():
    state = 2741
    for _ in range(350):
        state = state * 16807 % 2147483647
    word = f"purge-{state % 977}"
    if input(f"Type {word} to go on: ").strip() != word:
        raise RuntimeError("not confirmed")
    return state % 90_000
