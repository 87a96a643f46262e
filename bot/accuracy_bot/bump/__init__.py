"""Puts suggested limits into a config."""
