"""Tool names that MCP allows and providers refuse, such as `db.query`, and the names that stand in for them."""

from itertools import count

from evalkit.drivers.model.wire.base import accepted_name


def stand_ins(names: list[str], longest: int) -> dict[str, str]:
    """For each name that a provider would refuse, one that it takes and that no other tool has."""
    taken, chosen = set(names), {}
    for name in sorted(names):
        if (stand_in := accepted_name(name, longest)) == name:
            continue
        endings = (f"_{number}" for number in count(2))
        while stand_in in taken:
            ending = next(endings)
            stand_in = accepted_name(name, longest - len(ending)) + ending
        taken.add(stand_in)
        chosen[name] = stand_in
    return chosen
