"""The binary audit: whether a wheel's compiled files load wherever its tags say that they do."""
