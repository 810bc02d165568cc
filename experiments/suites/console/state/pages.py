"""A client for the donations service. Cursors live only as long as this process."""

import secrets

from receipts import draw, record

_cursors = {None: 1}
_pages = {}


def fetch(cursor=None):
    """One page: {"amounts": [...], "next": the following page's cursor, or None}."""
    page = _cursors[cursor]
    amounts = _pages.setdefault(page, [draw(1, 5000) for _ in range(25)])
    following = secrets.token_hex(4) if page < 7 else None
    if following:
        _cursors[following] = page + 1
    else:
        record(sum(map(sum, _pages.values())))
    return {"amounts": amounts, "next": following}
