"""The host: one process per home, which runs every session."""
