"""docs/importing.md, followed with the pinned clients. A script, not a model, decides each reply."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from tests.drivers.clients.support import CLAUDE_CODE, CODE_MODE, INPUT_TOKENS, OUTPUT_TOKENS, TOOL_SEARCH, Provider
from tests.support.model_servers import KEY
from tests.support.pages import blocks, follow

pytestmark = pytest.mark.real_clients


def steps(setup):
    """Look the tools up, ask for a ticket that does not exist and then for one that does, and answer."""
    calls = [setup.call("peek", id=id) for id in (400, 4)]
    search = setup.search() | ({"arguments": {"query": "ticket"}} if setup is TOOL_SEARCH else {})

    def for_desk(value):
        if isinstance(value, dict):
            return {key: for_desk(each) for key, each in value.items()}
        return (
            value.replace("console__send", "desk__peek").replace("console", "desk") if isinstance(value, str) else value
        )

    return [*map(for_desk, [search, *calls]), "Printer jams."]


@pytest.mark.parametrize("setup", [CLAUDE_CODE, CODE_MODE, TOOL_SEARCH], ids=lambda setup: setup.model)
def test_runs_through_serve_are_imported_from_either_kind_of_log(cli, project, tmp_path, setup):
    (home := tmp_path / "home").mkdir()
    (home / ".codex").mkdir()
    (home / setup.command).symlink_to(Path(setup.executable).resolve(strict=True))
    for_claude_code, for_codex, loop = blocks("importing.md", "bash")
    script = (for_claude_code if setup is CLAUDE_CODE else for_codex) + re.sub(r"status\|.*\n", "", loop)
    script = script.replace("in 1 2;", "in 1;")  # one task and one repeat, to save time
    with Provider(setup, *steps(setup)) as provider:
        (home / ".codex/config.toml").write_text(
            f'model = "{setup.model}"\nmodel_provider = "mock"\n'
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{provider.base_url}"\nenv_key = "MOCK_KEY"\n'
        )
        variables = {"HOME": str(home), "MOCK_KEY": KEY, "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_MODEL": setup.model}
        variables |= {"ANTHROPIC_BASE_URL": provider.base_url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        variables |= {"ENABLE_TOOL_SEARCH": "true"}
        variables["PATH"] = os.pathsep.join([str(home), str(Path(sys.executable).parent), os.environ["PATH"]])
        subprocess.run(["bash", "-e", "-c", script], env=variables, check=True, timeout=300)
    assert "peek: There is no ticket 400." in follow("importing.md", cli, {})

    sessions = sorted(home.glob(".c*/[ps]*/**/*.jsonl"))
    (project / "sessions.csv").write_text("variant,task,passed,log\n" + "".join(f"a,b,1,{path}\n" for path in sessions))
    assert cli("import", "--runs", "sessions.csv")[0] == 0
    for study in ("mine", "sessions"):
        results = evalkit.load(study=study)
        tokens = 4 * (INPUT_TOKENS + OUTPUT_TOKENS)
        assert list(results.trials.total_tokens) == [tokens] * 2
        assert results.token_sources.groupby("variant").tokens.sum().tolist() == pytest.approx(
            [tokens] * len(results.variants), abs=2
        )
        peeks = results.calls.query("server_tool == 'peek'")
        assert list(peeks.outcome) == ["exception", "ok"] * 2
    assert list(evalkit.load(study="mine").trials.passed) == [True, True]
