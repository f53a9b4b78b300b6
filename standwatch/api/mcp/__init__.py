"""What outside agents are offered at /mcp. Only `server` imports the MCP SDK."""
