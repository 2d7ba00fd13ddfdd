"""Versions, builds, gates and publishes a project's wheels."""
