import hashlib
import os


def digest(home_path: str) -> str:
    """A short name for a home, for places where its path does not fit."""
    return hashlib.sha256(os.fsencode(home_path)).hexdigest()[:24]
