"""Talks to GitHub. The only code that imports PyGithub."""
