"""Checks: the project's own commands, and the audit and install of each backend."""
