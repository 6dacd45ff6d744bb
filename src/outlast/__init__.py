"""Outlast runs coding agents, and carries on when it is killed."""

__version__ = "0.1.0"
