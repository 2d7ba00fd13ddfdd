"""Validates a run, or wheels from anywhere."""
