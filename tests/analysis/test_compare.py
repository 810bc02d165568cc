import numpy as np
import pandas as pd
import pytest

from benchmarks import simulate, simulate_suite
from evalkit import EvalkitError, compare
from evalkit.analysis.metrics import METRICS
from evalkit.store.schema import ATTEMPTS
from tests.analysis.frames import frame, only
from tests.support.trials import task


def test_published_paired_table():
    pairs = [(True, True)] * 59 + [(False, True)] * 6 + [(True, False)] * 16 + [(False, False)] * 80
    baseline, new = zip(*pairs, strict=True)
    row = only(frame(baseline=baseline, new=new))
    assert (row.difference, row.p, row.low, row.high) == pytest.approx((-0.0621, 0.0525, -0.1240, -0.0054), abs=5e-5)
    assert row.verdict == "inconclusive"  # the interval alone is not enough
    assert (row.tasks, len(row.fixed), len(row.broke)) == (161, 6, 16)


def test_a_small_p_alone_is_not_enough_either():
    row = only(frame(baseline=[[True] * 4 + [False]] * 8, new=[[True] * 5] * 8))
    assert row.p_adjusted < 0.05
    assert (row.low < 0, row.verdict) == (True, "inconclusive")


def test_columns_of_the_design_come_first():
    table = compare(frame(baseline=[True], new=[False]).assign(study="s", driver="model", model="m", client=None))
    expected = "study driver model client variant metric tasks difference low high p p_adjusted verdict"
    assert list(table.columns[:13]) == expected.split()


def test_repeats_are_averaged_within_a_task_before_pairing():
    row = only(frame(baseline=[[False] * 9, [True]], new=[[True] * 9, [False]]))
    assert (row.difference, row.tasks, row.trials, row.p) == (0, 2, 10, 1)


@pytest.mark.parametrize(
    ("metric", "options", "verdict"),
    [
        ("total_tokens", {}, "better"),
        ("cost_usd", {}, "better"),
        ("latency_ms", {}, "better"),
        ("f1_score", {}, "worse"),
        ("cached_tokens", {}, "worse"),
        ('odd "name"', {"better": "higher"}, "worse"),
        ("calls", {"better": "higher"}, "worse"),
    ],
)
def test_direction_follows_the_metric(metric, options, verdict):
    values = np.linspace(100, 200, 20)
    assert only(frame(metric, baseline=values, new=values * 0.8), metric=metric, **options).verdict == verdict


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e6])
def test_the_unit_changes_nothing(unit):
    old, new = np.random.default_rng(1).lognormal(size=(2, 12))
    plain, scaled = (only(frame("seconds", baseline=old * k, new=new * k), metric="seconds") for k in (1, unit))
    assert [scaled.low, scaled.high, scaled.detectable] == pytest.approx(
        [plain.low * unit, plain.high * unit, plain.detectable * unit], rel=1e-3, abs=0
    )
    assert (scaled.p, scaled.verdict) == (pytest.approx(plain.p), plain.verdict)


def test_rounding_is_no_difference():
    trials = frame("cost_usd", baseline=[[0.1, 0.2, 0.3]] * 20, new=[[0.3, 0.2, 0.1]] * 20)
    row = only(trials, metric="cost_usd")
    assert (row.difference, row.p, row.verdict) == (0, 1, "inconclusive")
    assert row.low < 0 < row.high


def test_clusters_count_as_one_piece_of_evidence_each():
    trials = frame(baseline=[False] * 30, new=[True] * 30)
    trials["cluster"] = trials.task.str[1]
    assert (only(trials).clusters, only(trials).p, only(trials).verdict) == (3, 0.25, "inconclusive")
    assert only(trials, cluster=None).verdict == "better"


def test_a_task_without_a_cluster_is_its_own_even_if_a_cluster_has_its_name():
    trials = frame(baseline=[True] * 5, new=[True] * 5)
    trials["cluster"] = trials.task.map({"t00": "t02", "t01": "t02", "t04": ""})
    assert only(trials).clusters == 4


@pytest.mark.parametrize("key", ["study", "driver", "model", "client"])
def test_scopes_are_never_pooled(key):
    up, down = frame(baseline=[False] * 9, new=[True] * 9), frame(baseline=[True] * 9, new=[False] * 9)
    table = compare(pd.concat([up.assign(**{key: "one"}), down.assign(**{key: None})]))
    assert list(table.verdict) == ["better", "worse"]
    assert list(table[key].isna()) == [False, True]


def test_a_scope_without_the_baseline_says_so():
    table = compare(pd.concat([frame(baseline=[True]).assign(study="a"), frame(new=[True]).assign(study="b")]))
    assert table[["study", "tasks", "verdict"]].values.tolist() == [["b", 0, "inconclusive"]]
    assert "under both it and baseline" in table.explanation[0]


def test_holm_across_variants():
    six = [True] * 6 + [False] * 2
    assert only(frame(baseline=[False] * 8, new=six)).verdict == "better"
    table = compare(frame(baseline=[False] * 8, new=six, other=[False] * 8))
    assert (table.p_adjusted[0], table.verdict[0]) == (2 * table.p[0], "inconclusive")


def test_no_worse_needs_enough_tasks():
    assert only(frame(baseline=[True] * 100, new=[True] * 100), margin=0.05).verdict == "no_worse"
    assert only(frame(baseline=[True] * 100, new=[True] * 100)).verdict == "inconclusive"
    assert only(frame(baseline=[True] * 20, new=[True] * 20), margin=0.05).verdict == "inconclusive"
    assert only(frame("seconds", baseline=[5, 5], new=[4.9, 4.9]), metric="seconds", margin=3).verdict == "inconclusive"


def test_no_worse_is_harder_among_many_variants_and_at_later_looks():
    fine, bad = [True] * 80, [False] * 80
    assert only(frame(baseline=fine, new=fine), margin=0.05).verdict == "no_worse"
    assert compare(frame(baseline=fine, new=fine, b=bad, c=bad), margin=0.05).verdict[0] == "inconclusive"
    trials = frame(baseline=fine, new=fine)
    assert only(trials.assign(look=1 + (trials.task > "t39")), margin=0.05).verdict == "inconclusive"


def test_a_sure_loss_inside_the_margin_is_no_worse_and_says_that_it_is_a_loss():
    old = np.linspace(100, 200, 40)
    trials = frame("total_tokens", baseline=old, new=old * 1.02)
    row = only(trials, metric="total_tokens", margin=10)
    assert (row.verdict, "higher in total tokens, but by less" in row.explanation) == ("no_worse", True)
    assert only(trials, metric="total_tokens", margin=1).verdict == "worse"


@pytest.mark.parametrize("status", ["unsupported", "error"])
@pytest.mark.parametrize(("metric", "margin"), [("passed", None), ("passed", 0.5), ("seconds", None)])
def test_a_lost_task_blocks_good_verdicts(status, metric, margin):
    trials = frame(baseline=[False] * 30, new=[None] + [True] * 29)
    trials["status"] = trials.passed.map({True: "passed", False: "failed"}).fillna(status)
    trials["seconds"] = trials.passed.map({True: 1, False: 2}).fillna(0)
    row = only(trials, metric=metric, margin=margin)
    assert (row.verdict, row.lost, row.tasks, abs(row.difference)) == ("inconclusive", ["t00"], 29, 1)
    assert (row.errors, row.unsupported) == (status == "error", status == "unsupported")
    assert row.explanation.startswith("It could not run 1 task")


def test_a_lost_task_is_seen_without_a_status_and_does_not_excuse_a_loss():
    assert only(frame(baseline=[False] * 30, new=[None] + [True] * 29)).verdict == "inconclusive"
    assert only(frame(baseline=[True] * 30, new=[None] + [False] * 29)).verdict == "worse"


def test_a_value_known_on_one_side_only_blocks_good_verdicts():
    trials = frame("cost_usd", baseline=[2.0] * 12, new=[None] + [1.0] * 11).assign(status="passed")
    row = only(trials, metric="cost_usd")
    assert (row.verdict, row.lost, row.unmeasured) == ("inconclusive", [], ["t00"])
    assert (row.left_out, row.baseline_left_out) == (1, 1)
    assert only(trials[trials.task != "t00"], metric="cost_usd").verdict == "better"


def test_no_occasion_to_recover_is_no_gap():
    trials = frame("recovered", baseline=[False] * 12, new=[None] + [True] * 11).assign(status="passed")
    assert only(trials, metric="recovered").verdict == "better"


def test_unfinished_tasks_block_however_a_frame_records_them():
    trials = frame(baseline=[True] * 100, new=[True] * 60 + [None] * 40)
    row = only(trials.assign(status=np.where(trials.passed.isna(), "timeout", "ok")), margin=0.1)
    assert (row.verdict, len(row.lost), row.errors) == ("inconclusive", 40, 40)
    row = only(trials.dropna(), margin=0.1)
    assert (row.verdict, len(row.absent)) == ("inconclusive", 40)
    assert row.explanation.startswith("It has no trial of 40 tasks")


def test_a_verdict_that_leaves_errors_out_says_so_first():
    row = only(frame(baseline=[[False] * 3] * 12, new=[[True, None, None]] * 12))
    assert row.explanation.startswith("This is provisional, with 24 trials in error")


def test_a_saving_that_costs_passes_says_so_first():
    trials = frame("total_tokens", baseline=np.linspace(200, 220, 12), new=[100] * 12)
    row = only(trials.assign(passed=trials.variant == "baseline"), metric="total_tokens")
    assert (row.verdict, row.explanation.startswith("It passes less often: −100.0 points")) == ("better", True)


@pytest.mark.parametrize("name", ["valid_calls", "time_saved", "tokens_per_second", "toxicity_score", "not_passed"])
def test_a_name_with_an_unknown_word_gives_no_direction(name):
    with pytest.raises(EvalkitError, match=f"Is a higher {name} better"):
        compare(frame(name, baseline=[1], new=[2]), metric=name)


def test_every_stored_measure_is_declared():
    measures = {field.name for field in ATTEMPTS if str(field.type) in ("bool", "int64", "double")}
    assert measures - METRICS.keys() <= {"repeat", "max_repeats", "look", "attempt", "reads_prose", "recheck"}
    higher = {name for name, metric in METRICS.items() if metric.better == "higher"}
    assert higher == {"passed", "used_tool", "recovered", "cached_tokens"}


def test_looks_are_counted_pair_by_pair():
    trials = frame(baseline=[[False] * 2] * 9, grown=[[True] * 2] * 9)
    trials["look"] = trials.repeat + 1
    late = frame(late=[[True] * 2] * 9).assign(look=3)
    table = compare(pd.concat([trials, late]))
    assert list(table.looks) == [2, 1]
    assert table.p_adjusted[0] > table.p_adjusted[1]


def test_pass_k_is_the_chance_that_all_k_pass():
    row = only(frame(baseline=[[True, True, False]] * 3, new=[[True] * 3, [True] * 3, [True, True, True, False]]))
    assert (row.k, row.baseline_pass_k, row.pass_k) == (3, 0, pytest.approx((1 + 1 + 1 / 4) / 3))


def test_advice_is_repeats_for_noise_within_tasks_and_tasks_for_noise_between_them():
    coin = [True, False, True, False]
    noisy = only(frame(baseline=[coin, [True] * 3 + [False]] * 30, new=[[True] * 3 + [False], coin] * 30))
    assert (noisy.effect, noisy.tasks_needed > 60, noisy.repeats_needed > 4) == (0.1, True, True)
    trials = frame(baseline=[[True] * 4, [False] * 4] * 30, new=[[False] * 4, [True] * 4] * 30)
    split = only(trials, effect=0.2)
    assert (np.isnan(split.repeats_needed), split.detectable > 0.2) == (True, True)
    assert split.tasks_needed == pytest.approx(7.85 / 0.2**2, rel=0.06)


def test_no_effect_is_detectable_with_five_tasks():
    row = only(frame(baseline=[False] * 5, new=[True] * 5))
    assert (row.verdict, row.detectable) == ("inconclusive", np.inf)


def test_one_task_gives_no_interval_for_an_amount():
    row = only(frame("seconds", baseline=[[1, 2]], new=[[8, 9]]), metric="seconds")
    assert (row.difference, row.low, row.high, row.verdict) == (7, -np.inf, np.inf, "inconclusive")


@pytest.mark.parametrize("kind", ["boolean", "object", "int8", "float32", "bool[pyarrow]"])
def test_any_dtype_index_and_order_gives_the_same(kind):
    trials = frame(baseline=[True, False, False] * 5, new=[True, True, False] * 5)
    other = trials.astype({"passed": kind, "variant": "category"}).sample(frac=1, random_state=0)
    other = other.assign(task=other.task.str[1:].astype(int)).set_axis([0] * len(other))
    pd.testing.assert_frame_equal(compare(other).iloc[:, :9], compare(trials).iloc[:, :9])


@pytest.mark.parametrize("world", [simulate.lifted(0.1), simulate.costs(0.7)])
def test_the_simulations_measure_what_compare_does(world):
    design = simulate.Design((3,) * 12, 4)
    values = world.draw(np.random.default_rng(0), design)
    trials = frame(world.metric.name, baseline=values[0].tolist(), new=values[1].tolist())
    row = only(trials.assign(cluster=design.clusters[trials.task.str[1:].astype(int)]), metric=world.metric.name)
    (item,) = simulate.compare_values(values, design.clusters, world.metric)
    assert (row.low, row.high, row.p) == pytest.approx((item.estimate.low, item.estimate.high, item.general.p))
    suite = simulate_suite.difference(values[:1], values[1:], rate=world.metric.proportion)
    assert [row.suite_low, row.suite_high, row.suite_p] == pytest.approx(np.ravel([*suite.interval(0.05), suite.p()]))


@pytest.mark.suite
def test_stored_trials_of_a_script_give_no_verdict_on_wording(run, write_tasks):
    sweep = "instructions=generated,empty", "overrides.send.name=send,run", "driver=replay"
    table = compare(run(write_tasks(task()), *sweep).trials, baseline="overrides.send.name=send")
    reworded = table.variant[table.explanation.str.contains("Only the wording differs")]
    assert list(reworded) == ["instructions=empty overrides.send.name=send"]
    assert table.explanation.str.contains("nothing about wording").all()


def test_one_variant_gives_an_empty_table():
    table = compare(frame(baseline=[True]))
    assert (len(table), "verdict" in table) == (0, True)


def test_notebook_display_is_whole_and_escaped():
    html = compare(frame(**{"baseline": [True] * 3, "<b>": [False] * 3}))._repr_html_()
    assert "&lt;b&gt;" in html
    assert "too small to be sure of seeing any effect" in html


GOOD = frame(baseline=[True], new=[False])


@pytest.mark.parametrize(
    ("trials", "options", "message"),
    [
        (GOOD, {"baseline": "basline"}, "Did you mean baseline"),
        (GOOD, {"metric": "pased"}, "Did you mean passed"),
        (GOOD, {"cluster": "family"}, "no column 'family'"),
        (GOOD, {"margin": 5}, "write 0.05"),
        (GOOD.assign(em=[1, 0]), {"metric": "em", "better": "higher", "margin": 5}, "write 0.05"),
        (GOOD.assign(total_tokens=900), {"metric": "total_tokens", "margin": 0.05}, "is in tokens"),
        (GOOD.assign(cost_usd=0.002), {"metric": "cost_usd", "margin": 0.05}, "for 5%, write 0.0001"),
        (GOOD, {"margin": -0.1}, "above 0"),
        (GOOD, {"margin": float("nan")}, "above 0"),
        (GOOD, {"effect": "big"}, "above 0"),
        (GOOD, {"better": "up"}, "higher"),
        (GOOD.assign(x=1), {"metric": "x"}, "Is a higher x better"),
        (GOOD.assign(passed="yes"), {}, "numbers or booleans"),
        (GOOD.assign(seconds=np.inf), {"metric": "seconds"}, "infinite"),
        (GOOD.assign(task=None), {}, "no task"),
        (GOOD.drop(columns="task"), {}, "no column 'task'"),
        (pd.concat([GOOD, GOOD.task], axis=1), {}, "two columns"),
        (GOOD[:0], {}, "no trials"),
        ([], {}, "or a DataFrame"),
    ],
)
def test_bad_input(trials, options, message):
    with pytest.raises(EvalkitError, match=message):
        compare(trials, **options)
