"""Finding tools by keywords."""

import re
from itertools import pairwise

from evalkit.support.json_data import Json

MOST_MATCHES = 5
_COMMON = {"a", "an", "and", "by", "for", "from", "i", "in", "is", "it", "of", "on", "or", "the", "to", "tool", "with"}
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]+")  # Thai, Lao, Japanese and Chinese


def best_matches(query: str, texts: dict[str, str]) -> list[str]:
    """The names whose texts share the most words with the query. A word of the name itself counts three times."""
    wanted = _words(query)
    scores = {name: 3 * len(wanted & _words(name)) + len(wanted & _words(text)) for name, text in texts.items()}
    return sorted(filter(scores.get, scores), key=lambda name: -scores[name])[:MOST_MATCHES]


def searchable(tool: Json) -> str:
    """A tool's description, and its parameters' names and descriptions."""
    texts = [tool.get("description") or ""]
    for name, schema in tool["inputSchema"].get("properties", {}).items():
        texts += [name, str(schema.get("description", "")) if isinstance(schema, dict) else ""]
    return " ".join(texts)


def _words(text: str) -> set[str]:
    # Crude stemming: drop a final s and keep six letters, so that "calculate" finds "calculations".
    words = re.findall(r"[^\W_]+", _UNSPACED.sub(_in_pairs, text).casefold())
    return {word.removesuffix("s")[:6] for word in words if word not in _COMMON} - _COMMON - {""}


def _in_pairs(run: re.Match[str]) -> str:
    """Split text in a language without spaces into overlapping pairs of characters, which count as words."""
    return f" {' '.join(map(''.join, pairwise(run[0]))) or run[0]} "
