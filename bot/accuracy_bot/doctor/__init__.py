"""Tests whether a machine can be trusted to measure."""
