"""The loop and the small interfaces that every other part meets through."""
