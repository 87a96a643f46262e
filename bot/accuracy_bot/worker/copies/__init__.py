"""Copies of models, of inputs and of results, which share no state with the originals."""
