"""The programs built on the library. Only these print."""
