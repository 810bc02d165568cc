"""From a spec to stored trials: plan, check, run, resume. Start at `study.py`."""
