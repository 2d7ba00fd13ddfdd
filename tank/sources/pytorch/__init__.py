"""PyTorch cases: the functions of a `python` suite, and the models of a hub."""
