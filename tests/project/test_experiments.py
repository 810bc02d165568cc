import pytest

import evalkit
from evalkit.support.paths import SHIPPED
from tests.support.model_servers import ModelServer, Say, script

pytestmark = pytest.mark.suite

EXPERIMENTS = {path.stem for path in (SHIPPED / "conf" / "experiment").glob("*.yaml")}
# Scripts settle these two: one loses a task, and the other compares a presentation with itself.
NEED_NO_MODEL = {"hide_timeout", "noise"}


@pytest.mark.parametrize("name", sorted(EXPERIMENTS - {"result_formats"}))  # that one runs with the public servers
def test_every_shipped_experiment_runs(cli, name):
    command = f"+experiment={name}", *["select.limit=2"] * (name != "hide_timeout")
    status, printed = cli(*command)
    assert status == 0, printed
    assert (f"evalkit {' '.join(command)} driver=model" in printed) == (name not in NEED_NO_MODEL)
    results = evalkit.load("results")
    assert results.rows("SELECT task, variant, reason FROM trials WHERE status NOT IN ('passed', 'unsupported')") == []
    assert len(results.variants) > 1


def test_the_deferred_experiment_shows_a_model_four_summaries(run):
    with ModelServer("compatible", script(Say("ANSWER: unknown"))) as model:
        results = run("+experiment=instructions_deferred", "select.limit=1", *model.settings)
        assert len({request.system for request in model.requests}) == 4
    assert set(results.trials.client) == {"deferred"}
