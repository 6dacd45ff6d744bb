"""The Linux calls that Python does not wrap. The keeper and the gateway import these."""
