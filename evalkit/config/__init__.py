"""Hydra stops here: the command line and `conf/` become a typed spec."""
