"""All that uses torch's private API."""
