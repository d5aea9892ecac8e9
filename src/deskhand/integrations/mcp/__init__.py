"""The MCP client. The SDK is imported only when a server is used."""

from deskhand.integrations.mcp.server import MCPServer, mcp_servers

__all__ = ["MCPServer", "mcp_servers"]
