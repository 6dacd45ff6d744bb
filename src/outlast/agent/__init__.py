"""Sessions: their state, their loop and their recovery."""
