"""One short function for each job that a user can ask for."""
