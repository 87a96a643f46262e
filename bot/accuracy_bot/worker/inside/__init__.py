"""Checks each stage of a compile on its own inputs, so that no earlier rounding hides a fault."""
