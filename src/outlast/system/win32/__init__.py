"""Win32, for the Windows adapters: `api` is every call that the standard library lacks."""
