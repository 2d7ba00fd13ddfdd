"""Talking to a package index: logging in, reading its pages, and uploading."""
