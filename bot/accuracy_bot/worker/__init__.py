"""The only code that imports torch and timm.

It runs in the user's Python, which may have nothing of ours installed. So of the rest of the
package it imports only `wire`, and all its imports are relative.
"""
