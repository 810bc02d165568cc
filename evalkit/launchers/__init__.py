"""Where the trials of a run are carried out: in this process, or as jobs."""
