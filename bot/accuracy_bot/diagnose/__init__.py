"""Finds out why a case fails."""
