"""Errors, processes, files, HTTP and stores."""
