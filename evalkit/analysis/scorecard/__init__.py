"""A study's answers to several questions at once, each on its own tasks."""
