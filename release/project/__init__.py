"""The user's project: its runs, and what it has released."""
