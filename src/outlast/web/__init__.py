"""The console: one page to watch, review and steer every session."""
