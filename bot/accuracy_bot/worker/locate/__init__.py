"""Searches for the module or the operator that is wrong."""
