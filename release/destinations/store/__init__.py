"""The parts of the store destination."""
