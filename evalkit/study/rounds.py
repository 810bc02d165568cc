"""stop=decided: which arms get one more repeat."""

from evalkit.analysis.summary import summarize
from evalkit.store.results import Results
from evalkit.study.arms import Arm
from evalkit.study.plan import Plan


def next_round(plan: Plan) -> dict[Arm, int]:
    """The repeats of each open variant, and of its baseline where that must keep up; nothing when none is open.

    It asks what `evalkit compare` asks, so a study stops on the very verdict that it then prints.
    """
    arms = {tuple(arm.key.values()): arm for arm in plan.arms}
    repeats: dict[Arm, int] = {}
    for group in summarize(Results(plan.root, [plan.study])).groups:
        agent = group.agent.driver, group.agent.model, group.agent.client
        for item in group.comparisons:
            arm = arms.get((item.contrast.variant, *agent))
            is_open = item.suite.verdict == "inconclusive" and not item.contrast.scripted  # a script repeats itself
            if arm and is_open and plan.repeats_of(arm) < plan.repeats:
                repeats[arm] = plan.repeats_of(arm) + 1
                baseline = arms.get((item.contrast.baseline, *agent))
                if baseline and repeats.get(baseline, plan.repeats_of(baseline)) < repeats[arm]:
                    repeats[baseline] = repeats[arm]
    return repeats
