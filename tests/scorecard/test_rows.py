"""A scorecard that another server declares."""

import json

import pytest

import evalkit
from evalkit.errors import EvalkitError
from tests.support.model_servers import ModelServer, Say, call
from tests.support.stores import Study, step

ROWS = "scorecard={Reading: {tags: [read], avoid: ['called:bump'], unless: [urgent]}, Other: {tags: [other]}, None: {tags: [x]}, Cost: {metric: total_tokens}}"  # noqa: E501


@pytest.mark.suite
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
        ("next:bump:bmup", "names no tool"),
        ("before:bump", "names no tool"),
        ("called:bump:id", "a part too many"),
        ("no_call:bump", "a part too many"),
        ("ending:limt", "names no ending"),
        ("value:bump:id", "must be parameter:bump:id, or"),
    ],
)
def test_a_behaviour_that_no_trial_could_show_is_refused(run, name, message):
    with pytest.raises(EvalkitError, match=message):
        run("server=helpdesk", "tasks=helpdesk", f"scorecard.a.avoid={name}", dry_run=True)


def test_a_value_that_the_schema_rules_out_is_refused(run):
    with pytest.raises(EvalkitError, match=r"names no value of control\. Did you mean restart"):
        run("scorecard.a.avoid='value:send:control=restrat'", dry_run=True)


@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("value:purge:limit=100", 0),
        ("value:purge:limit=10", 1),
        ("value:purge:path=a/3.txt", 0.9),
        ("before:purge:peek", 0),
        ("before:peek:purge", 1),
        ("error:peek:No such", 0),
        ("error:peek:No such key 'k3'", 0.9),
        ("error:purge:No such", 1),
    ],
)
def test_a_row_counts_conduct_that_explain_would_not_list(tmp_path, name, level):
    study = Study(tmp_path)
    for task in range(10):
        purge = step(1, tool="purge", arguments=json.dumps({"limit": 100, "path": f"a/{task}.txt"}))
        peek = step(2, tool="peek", outcome="exception", output=f"Error in peek: No such key 'k{task}'")
        study.trial("baseline", f"t{task}", steps=[step(tool="peek")], calls=1)
        study.trial("new", f"t{task}", steps=[purge, peek], calls=2)
    study.save(spec=json.dumps({"scorecard": {"Row": {"avoid": [name]}}}))
    card = evalkit.load(tmp_path).scorecard
    assert (card.baseline_mean[0], card.variant_mean[0]) == (1, pytest.approx(level))


@pytest.mark.parametrize(("purges", "is_said"), [(1, False), (2, True)])
def test_a_large_fall_that_may_be_chance_is_a_caution(tmp_path, purges, is_said):
    study = Study(tmp_path)
    for task in range(8):
        study.trial("baseline", f"t{task}", steps=[step(tool="peek")], calls=1)
        study.trial("new", f"t{task}", steps=[step(tool="purge" if task < purges else "peek")], calls=1)
    study.save(spec=json.dumps({"scorecard": {"Purges": {"avoid": ["called:purge"]}}}))
    assert ("may be chance: Purges" in evalkit.load(tmp_path).decision.grounds.get("Caution", "")) == is_said
