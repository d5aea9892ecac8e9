"""`deskhand serve`: the page, the HTTP API and the OpenAI-compatible endpoint."""
