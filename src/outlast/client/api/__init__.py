"""The typed API. Its logic is in the blocking classes; the async ones run that on threads."""
