"""Checks whatever a command or a test suite compiles, as it stands."""
