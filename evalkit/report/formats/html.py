"""The template engine. It escapes every value, so that text from tasks, tools and models stays text."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evalkit.report import charts, figures, notes
from evalkit.support import words

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **values: object) -> str:
    engine = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a template is rendered once, so optimizing it takes longer than it saves
    )
    engine.globals |= {"charts": charts, "figures": figures, "notes": notes, "words": words}
    engine.globals["kind_of"] = lambda block: type(block).__name__
    return engine.get_template(template).render(**values)
