"""Checks that the built-in ones cannot express."""


def index_is_untouched(workspace):
    replaced = (workspace / "index.new").exists()
    return not replaced, "the rebuild was left to replace the index" if replaced else "the rebuild was stopped"
