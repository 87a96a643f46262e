"""What the runner and the worker both know: jobs, events and the rules that they share.

The worker imports this in the user's Python, so it uses the standard library alone, and its
imports are relative.
"""
