"""The steps of a night: build, check, validate, gate and publish."""
