"""What follows from main's results: the tracking issue, and updates to expected CSVs."""
