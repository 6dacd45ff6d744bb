"""What a terminal shows, worked out from its output only when somebody asks."""
