"""The sandbox of one stdio server, and the proof that it hides the answers."""

import os
from collections.abc import Sequence
from pathlib import Path

import anyio

from evalkit.errors import EvalkitError
from evalkit.paths import user_path
from evalkit.servers import bubblewrap
from evalkit.servers.bubblewrap import Access
from evalkit.servers.local.checkouts import Checkout
from evalkit.servers.local.code import task_files
from evalkit.servers.local.command import Command
from evalkit.servers.local.exposure import holds_answers, host_mounts, installation_of, trial_mounts
from evalkit.servers.local.installers import install_folders
from evalkit.servers.privacy import Privacy
from evalkit.servers.settings import LocalSettings
from evalkit.servers.workspace import new_workspace

_PRINT_READABLE = 'for file; do head -c 1 "$file" >/dev/null 2>&1 && echo "$file"; done; true'


class Sandbox:
    def __init__(
        self, settings: LocalSettings, command: Command, checkout: Checkout | None, privacy: Privacy, folder: Path
    ) -> None:
        self._checkout, self._privacy, self._folder, self._network = checkout, privacy, folder, settings.network
        self._needed = [checkout.path if checkout else folder.resolve(), *command.sources(), *command.named_paths()]
        self._needed += installation_of(command.program())
        tasks = set(task_files(folder.resolve())) - set(self._needed)  # those that this run does not use too
        if checkout:
            tasks |= {checkout.counterpart(path) for path in tasks}
        self._hidden = dict.fromkeys([*settings.files_with_secrets(folder), *tasks], Access.HIDDEN)
        self._granted = dict.fromkeys(self._checked(settings.readable, "server.readable"), Access.THROWAWAY)
        self._granted |= dict.fromkeys(self._checked(settings.writable, "server.writable"), Access.WRITABLE)

    def for_trial(self, workspace: Path, cwd: Path) -> list[str]:
        """The words to put before the server's command."""
        mounts = trial_mounts(self._privacy, self._folder, self._checkout, self._needed, self._hidden | self._granted)
        return bubblewrap.command(mounts | {workspace: Access.WRITABLE}, cwd, network=self._network)

    def for_install(self, command: Command, workspace: Path, cwd: Path) -> list[str]:
        """No agent takes part, so nothing is hidden, and the package caches are the real ones."""
        writable = dict.fromkeys([*install_folders(command), workspace], Access.WRITABLE)
        return bubblewrap.command(host_mounts(self._needed) | self._granted | writable, cwd, network=True)

    async def prove(self, answers: Sequence[Path]) -> None:
        with new_workspace() as workspace, new_workspace() as neighbour:
            for folder in (workspace, neighbour):
                (folder / "probe.txt").write_text("probe")
            own, others = workspace / "probe.txt", [neighbour / "probe.txt", *answers]
            if self._checkout:
                others += map(self._checkout.counterpart, answers)
            probe = ["/bin/sh", "-c", _PRINT_READABLE, "sh", str(own), *map(str, others)]
            done = await anyio.run_process([*self.for_trial(workspace, workspace), *probe], check=False)
        readable = os.fsdecode(done.stdout).splitlines()
        if readable[:1] != [str(own)]:
            raise EvalkitError(f"The server's sandbox does not start: {os.fsdecode(done.stderr).strip()}")
        if readable[1:]:
            raise EvalkitError(f"The server can read {readable[1]}, so results could not be trusted.")

    def _checked(self, grants: list[str], key: str) -> list[Path]:
        paths = {(self._folder / user_path(written)).resolve(): written for written in grants}
        for path, written in paths.items():
            if not path.exists():
                raise EvalkitError(f"{key}: {written} does not exist.")
            if holds_answers(path, self._privacy):
                raise EvalkitError(f"{key}: {written} holds answers or results, which no server may see.")
        return list(paths)
