"""Outlast's Python API, which every front end uses."""
