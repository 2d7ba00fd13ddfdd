"""One module per kind of suite. Each defines `SOURCE`."""
