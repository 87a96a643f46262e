"""Main's regressions, and the search for the commits that caused them."""
