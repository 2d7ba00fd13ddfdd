"""Builds, stamps and audits wheels."""
