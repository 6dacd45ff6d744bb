"""Outlast behind other programs' protocols: an MCP server for agents, an ACP agent for editors."""
