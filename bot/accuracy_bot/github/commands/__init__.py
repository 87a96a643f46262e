"""The commands that a comment can give."""
