"""The keeper: it outlives the host, starts processes, holds terminals and restarts a dead host."""
