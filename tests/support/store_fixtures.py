"""The stores that releases wrote, which later ones must open.

`python -m tests.support.store_fixtures` writes the one for today's format. It never replaces one.
"""

import hashlib
import json
import shutil
import tempfile
from contextlib import chdir
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import evalkit
from evalkit.store.folders import FORMAT_VERSION
from evalkit.store.schema import GRADING
from evalkit.store.writer import StudyWriter
from tests.support.model_servers import ModelServer, Say, script
from tests.support.trials import task

FIXTURES = Path(__file__).resolve().parents[1] / "store"
FORMAT_1 = FIXTURES / "format-1"


def digest(results, view, columns):
    rows = results.rows(f"FROM {view}")
    for grade in (grade for row in rows for grade in row.get("grades") or () if grade["critical"] is None):
        del grade["critical"]  # a later format added it
    lines = sorted(json.dumps([row[name] for name in columns.split()], default=str) for row in rows)
    return {"rows": len(rows), "columns": columns, "sha256": hashlib.sha256("\n".join(lines).encode()).hexdigest()}


def changed_views(root, fixture):
    """Those in which a value differs from when the fixture was written."""
    results, expected = evalkit.load(root, "fixture"), json.loads((fixture / "expected.json").read_text())
    assert {"trials", "attempts", "calls", "variants", "transcripts", "sent", "runs", "unfinished"} <= set(expected)
    return [view for view, then in expected.items() if digest(results, view, then["columns"]) != then]


def write_fixture(target):
    """A run of Console under a script and a loopback model, and a regrade of one trial."""
    policy = script(Say(calls=[("send", {"python": "6 * 7"})]), Say("ANSWER: 42"))
    with (
        tempfile.TemporaryDirectory() as project,
        chdir(project),
        ModelServer("compatible", policy) as server,
        patch("socket.gethostname", return_value="fixture"),
        patch("getpass.getuser", return_value="fixture"),
    ):
        Path("tasks.yaml").write_text(json.dumps([task("right"), task("wrong", check={"number": 48})]))
        model = [setting for setting in server.settings if setting != "driver=model"]
        model += "model.prices.input=1", "model.prices.output=5"
        root = evalkit.run(
            "tasks=tasks.yaml", "study=fixture", "hide=none,timeout_ms", *model, "driver=scripted,model"
        ).root
        first = evalkit.load(root).rows("FROM gradings WHERE passed ORDER BY graded_at")[0]
        again = {name: first[name] for name in ("attempt_id", "trial_id", *GRADING)}
        StudyWriter(root, "fixture").add("regrades", [again | {"graded_at": first["graded_at"] + timedelta(hours=1)}])
        shutil.copytree(root, target, ignore=shutil.ignore_patterns("report.html", "running", "jobs", ".origin"))
    results, expected = evalkit.load(target), {}
    for view in results.sql("SELECT view_name FROM duckdb_views() WHERE NOT internal").view_name:
        if not view.startswith("_"):
            expected[view] = digest(results, view, " ".join(results.arrow(f"FROM {view} LIMIT 0").column_names))
    (target / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    write_fixture(FIXTURES / f"format-{FORMAT_VERSION}")
