"""Looking for a canary in bytes, however they are packed. It shares no code with evalkit's redaction."""

import contextlib
import gzip
import html
import io
import re
import zlib
from base64 import b64decode
from urllib.parse import unquote

import pyarrow.parquet as pq

FRAGMENT = 8  # characters of a canary that count as a leak
_DEEPEST = 4


def readings(data, depth=0):
    """The bytes as text, and all that can be unpacked from them: Parquet, gzip, base64, hex and escapes."""
    if data.startswith(b"PAR1"):
        data = b"\n".join(_values(pq.read_table(io.BytesIO(data)).to_pylist()))
    elif data.startswith(b"\x1f\x8b"):
        with contextlib.suppress(OSError, EOFError, zlib.error):
            data = gzip.decompress(data)
    text = data.decode(errors="replace")
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), html.unescape(unquote(text)))
    yield text
    if depth == _DEEPEST:
        return
    unpacked = []
    for run in set(re.findall(r"[\w+/-]{12,}", text, re.ASCII)):
        if run.startswith("H4sI"):
            yield from readings(b64decode(run + "=="), depth + 1)
        elif not (run.islower() and run.isidentifier() and "_" in run):
            unpacked += [b64decode(run[skip:] + "AAA"[: -len(run[skip:]) % 4], altchars=b"-_") for skip in range(4)]
    for run in set(re.findall(r"[0-9a-fA-F]{16,}", text)):
        unpacked += [bytes.fromhex(run[skip:][: (len(run) - skip) // 2 * 2]) for skip in range(2)]
    if legible := re.findall(rb"[ -~]{%d,}" % FRAGMENT, b"\n".join(unpacked)):
        yield from readings(b"\n".join(legible), depth + 1)


def _values(data):
    if isinstance(data, dict | list | tuple):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values(item)
    else:
        yield data if isinstance(data, bytes) else str(data).encode()


def leaks(data, canaries):
    """For each of the canaries that has a fragment in the data, in any case or backwards: its name and the place."""
    text = "\n".join(readings(data)).lower()
    found = []
    for name, canary in canaries.items():
        forms = canary.lower(), canary.lower()[::-1]
        places = (text.find(form[at : at + FRAGMENT]) for form in forms for at in range(len(form) - FRAGMENT + 1))
        if (place := next((place for place in places if place >= 0), None)) is not None:
            found.append(f"{name} in {text[max(0, place - 80) : place + 60]!r}")
    return found
