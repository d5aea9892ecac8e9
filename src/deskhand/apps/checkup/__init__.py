"""The checks behind `deskhand doctor`. Each yields findings, and none stops the others."""
