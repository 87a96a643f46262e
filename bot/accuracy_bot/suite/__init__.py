"""Measures a suite, and writes its results."""
