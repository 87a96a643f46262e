"""Main's runs over time."""
