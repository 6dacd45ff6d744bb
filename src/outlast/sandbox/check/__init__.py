"""What an isolated `check` runs on: a snapshot of an accepted tree, and a named toolchain."""
