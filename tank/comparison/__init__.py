"""Compares outputs with what was expected."""
