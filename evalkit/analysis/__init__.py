"""From trials to verdicts. Imports the store, and nothing that runs trials."""

from evalkit.analysis.frames import compare

__all__ = ["compare"]
