"""Pure functions from recorded numbers to statuses, changes and suggestions."""
