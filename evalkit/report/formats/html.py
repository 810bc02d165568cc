"""The template engine. It escapes every value, so that text from tasks, tools and models stays text."""

from contextlib import suppress
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from evalkit.report import charts, figures, notes
from evalkit.support import words

TEMPLATES = Path(__file__).with_name("templates")


class _CompiledTemplates(FileSystemBytecodeCache):
    """Keeps compiled templates beside Python's own compiled files, if that folder exists and can be written."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def render(template: str, **values: object) -> str:
    engine = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        bytecode_cache=_CompiledTemplates(str(TEMPLATES.with_name("__pycache__"))),
    )
    engine.globals |= {"charts": charts, "figures": figures, "notes": notes, "words": words}
    engine.globals["kind_of"] = lambda block: type(block).__name__
    return engine.get_template(template).render(**values)
