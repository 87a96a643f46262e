"""Configs and results: typed, validated and versioned."""
