"""Runs in the wheel's environment, under a private name, on Python 3.10 or later."""
