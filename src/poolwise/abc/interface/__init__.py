"""What users call: their arguments checked, an engine run, and the result wrapped as a `Fit`."""
