"""Runs that were made elsewhere, as a study."""
