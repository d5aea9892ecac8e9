"""One module a command. Each is a function that returns the exit status, listed in `app`."""
