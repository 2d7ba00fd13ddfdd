"""Validates installed wheels on a tank of cases."""
