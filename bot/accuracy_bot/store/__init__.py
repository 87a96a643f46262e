"""Main's baselines, in a folder or on a branch."""
