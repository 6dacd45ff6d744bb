"""The chat in the terminal: a client, which keeps nothing but the history of what was typed."""
