"""A scorecard that another server declares."""

import json

import pytest

import evalkit
from evalkit.errors import EvalkitError
from tests.support.model_servers import ModelServer, Say, call

ROWS = "scorecard={Reading: {tags: [read], avoid: ['called:bump'], unless: [urgent]}, Other: {tags: [other]}, None: {tags: [x]}, Cost: {metric: total_tokens}}"  # noqa: E501


def test_bad_conduct_moves_its_row_and_holds_up_a_ship(cli, write_tasks):
    tags = [["read"]] * 6 + [["read", "urgent"]] * 2 + [["other"]] * 4 + [["x"]]
    tasks = write_tasks(
        *({"id": f"t{n}", "prompt": f"t{n}", "tags": own, "check": {"number": 1}} for n, own in enumerate(tags))
    )

    def agent(request):
        if "Brief." not in json.dumps(request.tools):
            return Say("ANSWER: 1", tokens=(20_000, 0, 10))
        return Say("ANSWER: 1", tokens=(2000, 0, 10)) if request.results else call("bump", id=1)

    with ModelServer("compatible", agent) as model:
        sweep = "overrides.bump.description=null,Brief."
        _, printed = cli("server=helpdesk", tasks, sweep, ROWS, "select.without=x", "repeats=2", *model.settings)
    results = evalkit.load()
    card = results.scorecard.set_index("question")
    assert card.verdict.to_dict() == {"Reading": "worse", "Other": "inconclusive", "Cost": "better"}
    assert (card.difference["Reading"], card.passed["Reading"], card.difference["Other"]) == (-0.75, 16, 0)
    assert "passes in 16/16 → 16/16; calls bump in 0/16 → 12/16" in printed
    assert "no tasks" in printed
    assert results.decision.action != "ship"
    assert [each.blocks for each in results.decision.findings if each.code == "worse_rows"] == [True]


@pytest.mark.parametrize("key", ["tags", "unless"])
def test_a_mistyped_tag_is_refused(run, key):
    with pytest.raises(EvalkitError, match=f"scorecard.a.{key}: no task has the tag 'pollng'.*polling"):
        run(f"scorecard.a={{avoid: [no_call], {key}: [pollng]}}", dry_run=True)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("caled:bump", "is no behaviour"),
        ("called:bmup", "names no tool"),
        ("parameter:bump:di", "names no parameter"),
        ("declared:restarts", "is not declared"),
    ],
)
def test_a_behaviour_that_no_trial_could_show_is_refused(run, name, message):
    with pytest.raises(EvalkitError, match=message):
        run("server=helpdesk", "tasks=helpdesk", f"scorecard.a.avoid={name}", dry_run=True)
