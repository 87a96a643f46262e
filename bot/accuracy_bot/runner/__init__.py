"""Processes, devices, time limits, shards and caches. Imports no torch."""
