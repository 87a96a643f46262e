"""Measures other commits, to compare two or to find the first bad one."""
