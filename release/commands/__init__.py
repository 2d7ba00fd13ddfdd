"""From a failed case to its cause."""
