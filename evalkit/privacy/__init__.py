"""Which files are private: answers, results and credentials."""

from evalkit.privacy.rules import Privacy

__all__ = ["Privacy"]
