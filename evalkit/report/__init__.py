"""A study's summary for people and for CI: terminal, HTML, plots, notebooks, Markdown, JSON and JUnit."""
