"""Reports that need the project: comparisons with its history, and copies for other readers."""
