"""Short names for a study's variants. A stored label never changes, so it may be long or hold a hash."""

import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from string import ascii_uppercase

_READABLE = 32  # characters of a label
_SHORT_LEVEL = 20
_STORED_TEXT = 30  # characters of an inline text that a stored label keeps
_HASHED = re.compile(r"(?<!\S)([\w.]+)@[0-9a-f]{6}")  # many settings under one name, as in overrides@45a2a0


@dataclass(frozen=True)
class Labels:
    names: dict[str, str] = field(default_factory=dict)  # by stored label, and by KEY=LEVEL
    key: list[str] = field(default_factory=list)  # sentences that say what the short names stand for

    def __call__(self, stored: str) -> str:
        return self.names.get(stored, stored)


def short_labels(variants: Mapping[str, Mapping[str, str]]) -> Labels:
    """Leave out what all variants share, and shorten settings and texts to the part in which they differ."""
    parts = {label: _parts(label, axes) for label, axes in variants.items()}
    uses = Counter(setting for _, settings in parts.values() for setting in settings.items())
    shared = [setting for setting, count in uses.items() if count == len(variants) > 1]
    if not shared and not any(len(label) > _READABLE or re.search("@[0-9a-f]{6}", label) for label in variants):
        return Labels()
    levels: dict[str, list[str]] = {}
    for key, level in (setting for setting in uses if setting not in shared):
        levels.setdefault(key, []).append(level)
    keys = _short_keys(list(levels))

    names, sentences = dict[str, str](), [f"Every variant has {key}={_quoted(level)}." for key, level in shared]
    for key, own in levels.items():
        short = dict(zip(own, _short_levels(own), strict=True))
        names |= {f"{key}={level}": f"{keys[key]}={short[level]}" for level in own}
        texts = [f"{short[level]} is {_quoted(level)}" for level in own if short[level] != level]
        stands_for = f"{keys[key]} stands for {key}" if keys[key] != key else f"In {key}"
        if texts or keys[key] != key:
            sentences.append(f"{stands_for}{': ' if texts else ''}{'; '.join(texts)}.")
    taken: Counter[str] = Counter()
    for label, (rest, settings) in parts.items():
        name = " ".join([*rest.split(), *(names[part] for k, v in settings.items() if (part := f"{k}={v}") in names)])
        taken[name := name or "baseline"] += 1
        names[label] = name if taken[name] == 1 else f"{name} (edit {taken[name]})"
        if taken[name] > 1:
            sentences.append(f"{names[label]} is stored as {label}.")
    return Labels(names, sentences)


def _parts(label: str, axes: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """Split a label into its plain words and the settings that it names."""
    rest = f" {label.removesuffix('@' + axes.get('revision', ' '))} "
    hashed = [prefix.partition(".")[0] for prefix in _HASHED.findall(rest)] if "@" in rest else []
    settings = {}
    for key, level in axes.items():
        cut = textwrap.shorten(level, _STORED_TEXT, placeholder="…")
        if named := next((part for text in (level, cut) if (part := f" {key}={text} ") in rest), None):
            rest, settings[key] = rest.replace(named, " ", 1), level
        elif hashed and ("." in key or key == "system") and not key.startswith("server"):
            settings[key] = level
    return _HASHED.sub("", rest) if settings else rest, settings


def _short_keys(keys: Sequence[str]) -> dict[str, str]:
    """Shorten dotted settings by dropping the words that all start or end with. A single one keeps its last word."""
    paths = [key.split(".") for key in keys if key.count(".") > 1]
    start = _shared_start(paths) if paths[1:] else len(paths[0]) - 1 if paths else 0
    end = _shared_start([path[start + 1 :][::-1] for path in paths]) if paths[1:] else 0
    short = {".".join(path): ".".join(path[min(start, len(path) - 1) : len(path) - end]) for path in paths}
    names = [short.get(key, key) for key in keys]
    return dict(zip(keys, names if len(set(names)) == len(names) else keys, strict=True))


def _short_levels(levels: Sequence[str]) -> list[str]:
    """Shorten levels to start at the first word in which they differ. If that is ambiguous, use A, B, C."""
    if all(len(level) <= _SHORT_LEVEL and "\n" not in level for level in levels):
        return list(levels)
    start = len(re.sub(r"[^\s/]*\Z", "", levels[0][: _shared_start(levels)])) if levels[1:] else 0
    ends = [" ".join(level[start:].split()) for level in levels]
    short = [
        end if len(end) <= _SHORT_LEVEL or " " not in end else textwrap.shorten(end, _SHORT_LEVEL, placeholder="…")
        for end in ends
    ]
    short = [
        f"“{'…' * bool(start)}{each}”" if " " in level else each for each, level in zip(short, levels, strict=True)
    ]
    if len(set(short)) == len(short) and all(ends):
        return short
    return [ascii_uppercase[at % 26] * (1 + at // 26) for at in range(len(levels))]


def _shared_start(sequences: Sequence[Sequence[str]]) -> int:
    """The length of the prefix that the sequences share."""
    return sum(1 for _ in takewhile(lambda items: len(set(items)) == 1, zip(*sequences, strict=False)))


def _quoted(level: str) -> str:
    text = " ".join(level.split())
    return f"“{text if len(text) <= 160 else f'{text[:60]} … {text[-90:]}'}”" if " " in text else text
