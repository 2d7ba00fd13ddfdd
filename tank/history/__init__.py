"""What happened on earlier nights."""
