"""Counts the mutations along a line of descent."""


def mutations(generations, state=811):
    if generations == 0:
        return 0
    return state % 10 + mutations(generations - 1, state * 16807 % 2147483647)
