"""Checks the graphs of a program that is not ours, inside its own process."""
