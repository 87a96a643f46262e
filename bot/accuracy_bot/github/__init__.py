"""GitHub: its API, events and comment commands, and the baseline store."""
