"""Which texts to redraft next."""

from collections import Counter
from collections.abc import Sequence

from evalkit.optimize.search import TuningTrial
from evalkit.optimize.wording import INSTRUCTIONS, Place, Texts

_AT_ONCE = 3  # a trial costs more than a draft, so one trial tests several


def blamed_texts(trial: TuningTrial) -> Counter[str]:
    """Those that its failed checks on calls point at. The likelier cause counts twice."""
    blame: Counter[str] = Counter()
    for choice in trial.choices or ():
        expected, called = choice["expected_tool"], choice["called_tool"]
        if expected:
            blame[Place(expected).name] += 1 if called == expected else 2
        if called and called != expected:
            blame[Place(called).name] += 1
        for argument in choice["wrong_arguments"] or ():
            blame[Place(expected, (argument,)).name] += 2
    return blame


def choose_texts(texts: Texts, trials: Sequence[TuningTrial], drafted: Counter[str], *, shorter: bool) -> list[str]:
    """The longest, or the most blamed. Each draft of a text lowers its turn, so that the others get theirs."""
    if shorter:
        weights = {name: float(len(text)) for name, text in texts.items() if text}
    else:
        blame = sum(map(blamed_texts, trials), Counter[str]())
        weights = {name: blame[name] + _usual_weight(name) for name in texts}
    turns = {name: weight / (1 + drafted[name]) for name, weight in weights.items()}
    ranked = sorted(turns, key=turns.__getitem__, reverse=True)[:_AT_ONCE]
    return [name for name in ranked if turns[name] >= turns[ranked[0]] / 3]


def _usual_weight(name: str) -> float:
    """For failures that point at no text, such as a wrong answer."""
    if ".parameters." in name:
        return 0.1
    return 0.2 if name == INSTRUCTIONS else 0.3
