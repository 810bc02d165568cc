"""Programs that wait for input, and the debugger."""

from . import Answers, Data, lehmer


def dialogues(data: Data) -> Answers:
    return {
        "purge-confirm-word": lehmer(2741, 350) % 90_000,
        "quote-wizard": round((lehmer(1500, 120) % 400 + 300) * 3 * 1.15) + 45,
        "bank-menu": lehmer(6007, 2 * 77) % 100_000,
        "till-until-blank": sum(lehmer(code, 30) % 2000 for code in (4011, 4225, 3107, 4011)),
        "safe-higher-or-lower": lehmer(8353, 210),
    }


def debugging(data: Data) -> Answers:
    return {
        "pricing-breakpoint": lehmer(3571, 90) % 7000,
        "scheduler-post-mortem": next(n for n in range(1, 10_000) if lehmer(4787, n) % 997 == 0),
        "orbit-state-mid-loop": lehmer(9241, 137) % 360_000,
    }
