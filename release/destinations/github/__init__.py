"""The parts of the GitHub destination."""
