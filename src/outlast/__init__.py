"""Outlast runs coding agents, and carries on when it is killed."""

__version__ = "0.1.0"
PROTOCOL_VERSION = 1  # between client and host; `host.*` methods work whatever it is
