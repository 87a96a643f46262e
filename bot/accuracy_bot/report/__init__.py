"""Turns a comparison into Markdown or JSON."""
