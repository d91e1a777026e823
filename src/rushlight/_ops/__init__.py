"""Every op, defined once, in a module named for its family."""
