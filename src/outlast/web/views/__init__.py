"""What the page can show. Each view draws itself from what the host has said."""
