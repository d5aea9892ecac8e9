"""Code that runs only in child processes, where it may import heavy libraries and log."""
