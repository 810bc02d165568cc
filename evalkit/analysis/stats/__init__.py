"""The statistics: sums by variant and task, paired differences, their intervals, and verdicts."""
