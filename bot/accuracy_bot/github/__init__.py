"""The Action: its steps, the comment commands, and the client that they share."""
