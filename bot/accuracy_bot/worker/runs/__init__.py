"""Calls of the model in float64, in eager and compiled, and the figures of what they gave."""
