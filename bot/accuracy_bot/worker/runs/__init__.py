"""Copies of the model, calls of them, and snapshots of what they gave."""
