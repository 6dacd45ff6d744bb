"""The journal: append-only events in SQLite, from which all else is rebuilt."""
