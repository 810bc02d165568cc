"""Hydra stops here: the command line and `conf/` become typed settings."""
