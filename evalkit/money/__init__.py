"""What a study costs: the meter that holds it to its budget, and the estimate beforehand."""
