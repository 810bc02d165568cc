"""The forms that a report takes: the terminal, Markdown, JSON, JUnit, a notebook and the page."""
