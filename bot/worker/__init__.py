"""The only code that imports torch and timm.

It runs in the user's Python, which may have nothing of ours installed. So it imports nothing
from the rest of `bot`, and talks to the runner in JSON.
"""
