"""From settings to stored trials: plan, check, run, resume."""
