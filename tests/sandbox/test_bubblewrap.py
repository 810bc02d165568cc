"""Each of the sandbox's restrictions, as a process inside it sees itself."""

import os
import subprocess
from pathlib import Path

import pytest

from evalkit.sandbox import bubblewrap


@pytest.fixture
def inside(tmp_path):
    def run(script):
        words = bubblewrap.command({}, tmp_path, network=False)
        return subprocess.run([*words, "sh", "-c", script], capture_output=True, text=True).stdout.strip()

    return run


def test_it_has_no_capabilities_with_which_to_undo_a_mount(inside):
    assert inside("grep -E '^Cap(Eff|Prm)' /proc/self/status | cut -f2").split() == ["0" * 16] * 2


@pytest.mark.parametrize("kind", ["user", "pid", "ipc", "net"])
def test_it_has_namespaces_of_its_own(inside, kind):
    own = inside(f"readlink /proc/self/ns/{kind}")
    assert own.startswith(kind) and own != os.readlink(f"/proc/self/ns/{kind}")  # noqa: PTH115


def test_it_has_left_the_terminals_session(inside):
    assert inside("cut -d' ' -f6 /proc/self/stat") not in ("", "0")  # 0 is a session outside its namespace


def test_the_host_is_read_only(inside, tmp_path):
    assert (inside("touch made; echo ran"), list(tmp_path.iterdir())) == ("ran", [])


def test_a_folder_that_cannot_be_overlaid_leaves_the_others_writable(tmp_path):
    mounts = dict.fromkeys([tmp_path, Path("/proc/fs")], bubblewrap.Access.THROWAWAY)  # Linux never overlays /proc
    words = bubblewrap.command(mounts, tmp_path, network=False)
    done = subprocess.run([*words, "sh", "-c", "touch made && ls"], capture_output=True, text=True)
    assert (done.stdout, words.count("--tmp-overlay"), list(tmp_path.iterdir())) == ("made\n", 1, [])
