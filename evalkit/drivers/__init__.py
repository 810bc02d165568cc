"""What makes the calls of a trial: a script, a recording or a model."""
