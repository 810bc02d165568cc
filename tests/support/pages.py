"""Following a page of the docs, command by command."""

import re
import shlex

from evalkit.support.paths import SHIPPED


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (SHIPPED / "docs" / page).read_text(), re.DOTALL)


def follow(page, cli, stand_ins, before=lambda command: None):
    """Run its commands with each word of `stand_ins` replaced, and find every line of its output in theirs."""
    printed = ""
    for command in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        before(command)
        _, *words = shlex.split(command, comments=True)
        status, output = cli(*(each for word in words for each in stand_ins.get(word, [word])))
        assert status == command.endswith("exits with 1"), output
        printed += output
    print(printed)
    for line in "".join(blocks(page, "text")).splitlines():
        assert line in printed
    return printed
