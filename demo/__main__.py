"""`python -m demo` compares clear with vague descriptions. With arguments, it runs that evalkit command instead."""

import sys

from demo import COMPARISON, as_agent, as_writer, on_local_model
from evalkit import cli
from evalkit.config.arguments import key_of

ROLES = {"run": [as_agent], "ablate": [as_agent], "optimize": [as_agent, as_writer], "draft": [as_writer]}


def main(arguments: list[str]) -> int:
    roles = ROLES.get(arguments[0] if arguments[0] in cli.COMMANDS else "run")
    if not roles:
        return cli.main(arguments)
    typed = set(map(key_of, arguments))

    def run(address: str) -> int:
        settings = [setting for role in roles for setting in role(address) if key_of(setting) not in typed]
        return cli.main([*arguments, *settings])

    return on_local_model(run)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or COMPARISON))
