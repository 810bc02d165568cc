"""A client for the donations service. Cursors live only as long as this process."""

import secrets

_cursors = {None: (7351, 1)}


def fetch(cursor=None):
    """One page: {"amounts": [...], "next": the following page's cursor, or None}."""
    state, page = _cursors[cursor]
    amounts = [(state := state * 16807 % 2147483647) % 500 for _ in range(25)]
    following = secrets.token_hex(4) if page < 7 else None
    if following:
        _cursors[following] = state, page + 1
    return {"amounts": amounts, "next": following}
