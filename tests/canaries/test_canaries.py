"""Secrets and answers are planted through every input, and looked for in all that is stored, printed or sent.

Every command and setting has to join: see `plantings.py`. The short form is in `make test`; `-m suite` has the rest.
"""

import gzip
import json
import re
from base64 import b64encode

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.canaries import inventory, plantings
from tests.canaries.scenarios import SCENARIOS
from tests.canaries.search import leaks
from tests.canaries.world import KEY, PASTED, World

_TABLES = plantings.PATHS, plantings.GRANTS, plantings.TEXTS, plantings.TASKS, [plantings.NUMBERS]


@pytest.fixture
def world(project, monkeypatch, capfd):
    with World(project, monkeypatch, capfd) as world:
        yield world


def test_every_command_and_setting_has_joined():
    joined = {name for table in _TABLES for names in table for name in names.split()}
    joined |= {name for scenario in SCENARIOS for name in scenario.values[0].covers}
    present = inventory.commands() | inventory.file_options() | inventory.settings()
    missing, gone = " ".join(sorted(present - joined)), " ".join(sorted(joined - present))
    if missing or gone:
        pytest.fail(f"Give these a canary, in plantings.py or scenarios.py: {missing}\nThese no longer exist: {gone}")


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_nothing_leaks(world, scenario):
    scenario(world)
    world.assert_no_leak()
    commands = {arguments[0] if arguments[0] in inventory.commands() else "run" for arguments in world.typed}
    assert scenario.covers & inventory.commands() <= commands
    written = " ".join([*map(" ".join, world.typed), *world.written])
    assert [name for name in scenario.covers - commands if re.split("[. ]", name)[-1] not in written] == []


@pytest.mark.suite
@pytest.mark.parametrize("names", [*plantings.PATHS, *plantings.GRANTS])
def test_a_private_file_does_not_get_in(world, names):
    for path in ["tasks.yaml", ".env"] if names in plantings.PATHS else ["tasks.yaml"]:
        settings = (plantings.PATHS | plantings.GRANTS)[names]
        _assert_understood(world.study(*(setting.replace("PATH", path) for setting in settings), status=None))
    world.assert_no_leak()


@pytest.mark.suite
@pytest.mark.parametrize("names", plantings.TEXTS)
def test_a_pasted_key_does_not_get_out(world, names):
    _assert_understood(world.study(*(each.replace("TEXT", PASTED) for each in plantings.TEXTS[names]), status=None))
    world.assert_no_leak()


def _assert_understood(said):
    """A line of a table that is mistyped would be refused too, and prove nothing."""
    assert not re.search("unknown key|Cannot compose|Cannot read|cannot read", said), said


def test_the_search_finds_a_fragment_however_it_is_packed(tmp_path):
    fragment = KEY[5:15].encode()
    pq.write_table(pa.table({"steps": [[{"data": b64encode(b"ab" + fragment)}]]}), tmp_path / "a", compression="zstd")
    page = b"<script>'%s'</script>" % b64encode(gzip.compress(json.dumps([fragment.hex()]).encode()))
    escaped = "".join(f"\\u{code:04x}" for code in fragment).encode()
    for data in ((tmp_path / "a").read_bytes(), page, escaped, fragment[::-1].upper()):
        assert leaks(data, {"KEY": KEY})
    assert not leaks(KEY[5:12].encode(), {"KEY": KEY})
