"""Searches for better or shorter texts: `optimize` and `ablate`. They are loops over a `Study`, and print nothing."""
