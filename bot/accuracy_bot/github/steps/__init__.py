"""The Action's steps."""
