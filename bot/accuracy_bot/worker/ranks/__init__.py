"""Runs the model under test on several ranks. Eager and the reference stay unsharded."""
