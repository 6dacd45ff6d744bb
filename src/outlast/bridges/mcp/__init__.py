"""`outlast mcp`: another agent joins the workspace as a guest session."""
