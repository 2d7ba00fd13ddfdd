"""What `shiptank init` writes."""
