"""One module for each framework. Its `agent(url)` yields an async function that answers."""
