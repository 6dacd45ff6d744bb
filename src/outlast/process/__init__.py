"""Processes that outlive the host: the keeper, its wrappers, their trees, spools and terminals."""
