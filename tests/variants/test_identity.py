import json

from evalkit.variants.variant import Identity


def identity(overrides, **changes):
    row = {"variant": "a", "presentation": "{}", "server": "desk code=1", "server_version": "desk 1.0"}
    return Identity.of(row | {"settings": json.dumps({"overrides": overrides})} | changes)


def test_names_and_null_overrides_do_not_make_another_variant():
    assert identity({}) == identity({"peek": {"description": None}}, variant="b", server="server=desk code=1")


def test_a_fixed_value_does_though_the_agent_cannot_see_it():
    one, other = (identity({"peek": {"parameters": {"id": {"value": value}}}}) for value in (1, None))
    assert (one.shown != other.shown, one.code == other.code) == (True, True)


def test_so_does_the_servers_code():
    codes = [identity({}), identity({}, server="desk code=2"), identity({}, server_version="desk 1.1")]
    assert (len({each.shown for each in codes}), len({each.code for each in codes})) == (1, 3)
