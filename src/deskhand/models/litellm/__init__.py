"""Every other provider, through LiteLLM. Only `transport` and `wire` need it imported."""
