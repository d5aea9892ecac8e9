"""Other ecosystems: MCP, LangChain, OpenTelemetry and plug-ins. Each is imported on use."""
