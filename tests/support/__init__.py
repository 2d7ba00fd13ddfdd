"""What tests share: the installed command, tiny projects, and servers on loopback."""
