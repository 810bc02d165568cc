"""From `KEY=VALUE` as people type it to Hydra's override grammar, which trips on accents, `~`, `${` and prose."""

import re
from collections.abc import Callable
from itertools import accumulate

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from evalkit.errors import EvalkitError, suggest
from evalkit.support.interpolation import escape_interpolations
from evalkit.support.placeholders import PLACEHOLDER

_UNSWEPT = {"study", "results", "baseline", "question", "data", "replay.study", "replay.variant", "replay.results"}
_LISTS = {"tasks", "select.tags", "select.without", "select.ids", "replay.recording", "replay.files"}
_LISTS |= {"server.oauth.scopes"}
_LISTS |= {"optimize.texts", "ablate.texts", "server.env", "server.readable", "server.writable", "server.path"}
# Values under these last names stay text even when they look like numbers, as `study=2026.10` does.
_TEXTS = {"name", "title", "description", "instructions", "file", "label", "version", "display_hint"}
_TEXTS |= {"ref", "build", "cwd", "client_id"}
_WORDS = {"command", "args"}  # lists of such texts
# YAML and Hydra take these for syntax. While a value is read, private characters stand in for them.
_STAND_INS = {"@": "\ue001", "?": "\ue002"}
_BRACES = {"{": "\ue003", "}": "\ue004"}  # those of a placeholder, such as {port}

_SCALAR = re.compile(r"true|false|[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_HYDRA_SYNTAX = re.compile(r"""['"]|\[?\{|(range|choice|glob|sort|shuffle)\(.*\)$""")
_PROSE = re.compile(r"(tool|overrides|merge)\b.*\.(description|instructions|title)|system")
# In prose, a comma sweeps unless it stands before a space, in a number or within brackets.
_PROSE_COMMA = re.compile(r",(?!\s|(?<=\d,)\d|[^()\[\]]*[)\]])")


def key_of(argument: str) -> str:
    return argument.partition("=")[0].lstrip("+~")


def to_override(argument: str, options: Callable[[str], list[str]]) -> str:
    """One argument in Hydra's grammar. `options` gives the choices of a config group, and none for a plain key."""
    key, value = key_of(argument), argument.partition("=")[2]
    if argument.startswith("~"):
        return argument
    if "=" not in argument or not re.fullmatch(r"[\w$/.@-]+", key, re.ASCII):
        raise EvalkitError(f"Cannot read {argument!r}. Settings are written KEY=VALUE; see evalkit --help.")
    if choices := options(key):
        for choice in value.split(",") if not _HYDRA_SYNTAX.match(value) else ():
            if choice not in (*choices, "null"):
                raise EvalkitError(f"Unknown {key} {choice!r}. {suggest(choice, choices)}")
        value = ",".join(_quoted(choice) if choice in choices else choice for choice in value.split(","))  # 2024.yaml
        return f"+{key}={value}" if key == "experiment" else f"{key}={value}"
    if key.startswith(("hydra.", "hydra/")):  # Hydra's own keys keep its interpolations
        return argument if _parses(argument) else f"{argument.partition('=')[0]}={_literal(key, value)}"
    if key == "redact":
        return f"++{key}=[{','.join(map(_quoted, _patterns(value)))}]"
    if not key.startswith(("server", "variant.server")):
        return f"++{key}={_value(key, value)}"
    if key.endswith((".errors", ".outages")) and not value.startswith(("[", "'")) and value != "null":
        return f"++{key}={_quoted(value)}"  # one regular expression, with whatever commas and braces it has
    value = PLACEHOLDER.sub(lambda found: _BRACES["{"] + found[1] + _BRACES["}"], value)
    for text, stand_in in _STAND_INS.items():
        value = value.replace(text, stand_in)
    try:
        return f"++{key}={_restored(_value(key, value))}"
    except EvalkitError:
        raise EvalkitError(f"{key}: cannot read {_restored(value)!r}. Check its brackets and quotes.") from None


def _patterns(value: str) -> list[str]:
    """Split a list of regular expressions, such as `[A,B]`, which may have brackets and commas of their own."""
    unescaped = re.sub(r"\\.", "", value)
    depths = list(accumulate((character == "[") - (character == "]") for character in unescaped))
    if not (value.startswith("[") and value.endswith("]") and (all(depths[:-1]) or value[1] in "'\"")):
        return [] if value == "null" else [_unquoted(value)]
    if value[1] in "'\"":
        return [_unquoted(each) for each in re.findall(r"""'[^']*'|"(?:[^"\\]|\\.)*"|[^\s,'"][^,]*""", value[1:-1])]
    return [_unquoted(each.strip()) for each in _outside_brackets(value[1:-1]) if each.strip()]


def _unquoted(pattern: str) -> str:
    if len(pattern) < 2 or pattern[0] not in "'\"" or pattern[0] != pattern[-1]:
        return pattern
    # In double quotes, JSON and YAML write a backslash twice.
    return re.sub(r'\\([\\"])', r"\1", pattern[1:-1]) if pattern[0] == '"' else pattern[1:-1]


def _restored(value: str) -> str:
    for text, stand_in in (_STAND_INS | _BRACES).items():
        value = value.replace(stand_in, text)
    return value


def _value(key: str, value: str) -> str:
    is_selection = key.endswith("output.select")  # JMESPath has commas, brackets and braces of its own
    if is_selection and not (value.startswith(("'", '"')) and _parses(f"key={value}")):
        return ",".join(_literal(key, level) for level in _outside_brackets(value))
    if key in _UNSWEPT and not (value.startswith(("'", '"')) and _parses(f"key={value}")):
        return _literal(key, value)
    if _HYDRA_SYNTAX.match(value) and _parses(f"key={value}"):
        return escape_interpolations(value)
    if value.startswith(("[", "{")):
        try:
            levels = yaml.compose(f"[{value}]")
            return ",".join(_from_yaml(key, node) for node in (levels.value if levels else ()))
        except yaml.YAMLError:
            if key.rpartition(".")[2] not in _TEXTS:
                raise EvalkitError(f"{key}: cannot read {value!r}. Check its brackets and quotes.") from None
    is_prose = _PROSE.fullmatch(key)
    # `python,[python,sql]` sweeps over a name and a list.
    if re.search(r", *[\[{]", value) and not (is_prose and " " in value) and _parses(f"key={value}"):
        return escape_interpolations(value)
    levels_typed = _PROSE_COMMA.split(value) if is_prose else re.split(r", *", value)
    items = ",".join(_literal(key, item) for item in levels_typed)
    return f"[{items}]" if key in _LISTS and value != "null" else items


def _outside_brackets(value: str) -> list[str]:
    """The parts between the commas that no bracket encloses."""
    levels, depth = [""], 0
    for character in re.findall(r"(?s)\\?.", value):  # an escaped bracket does not count
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            levels.append("")
        else:
            levels[-1] += character
    return levels


def _from_yaml(key: str, node: yaml.Node) -> str:
    if isinstance(node, yaml.SequenceNode):
        return "[" + ",".join(_from_yaml(key, item) for item in node.value) + "]"
    if isinstance(node, yaml.MappingNode):
        return "{" + ",".join(_entry(*pair) for pair in node.value) + "}"
    return _quoted(node.value) if getattr(node, "style", None) else _literal(key, node.value)


def _entry(key: yaml.Node, node: yaml.Node) -> str:
    name, colon, text = key.value.partition(":")  # YAML takes Hydra's `{a:b}`, with no space, for a key alone
    return f"{name}:{_literal(name, text) if colon and not node.value else _from_yaml(key.value, node)}"


def _literal(key: str, text: str) -> str:
    is_text = key in _UNSWEPT | _LISTS or key.rpartition(".")[2] in _TEXTS | _WORDS or ".set_env." in key
    return text if text == "null" or (not is_text and _SCALAR.fullmatch(text)) else _quoted(text)


def _quoted(text: str) -> str:
    return QuotedString(escape_interpolations(text), Quote.single).with_quotes()


def _parses(override: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([override])
    except HydraException:
        return False
    return True
