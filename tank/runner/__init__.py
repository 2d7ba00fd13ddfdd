"""Takes cases through their stages, in workers."""
