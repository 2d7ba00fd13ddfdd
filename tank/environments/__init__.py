"""Finds Pythons, locks dependencies and makes clean environments."""
