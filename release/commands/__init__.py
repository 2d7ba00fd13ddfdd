"""What each command other than `nightly` does, without its parsing and printing."""
