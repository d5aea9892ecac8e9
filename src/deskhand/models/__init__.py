"""Models: the registry, the chat-completions client and the local model."""
