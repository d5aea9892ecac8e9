"""`deskhand mcp`: the guarded tools, for any MCP client."""
