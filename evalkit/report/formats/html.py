"""The template engine. It escapes every value, so that text from tasks, tools and models stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evalkit.report import charts, figures
from evalkit.support import words
from evalkit.variants.cuts import describe_cuts

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> str:
    engine = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    modules = (charts, figures, words)
    engine.globals.update({module.__name__.rpartition(".")[2]: module for module in modules})
    engine.globals |= {"describe_cuts": describe_cuts, "kind_of": lambda block: type(block).__name__}
    return engine.get_template(template).render(**values)
