"""The layouts of iree-test-suites, each read into the same description of a test."""
