"""The parts of the loader, at the paths from which libraries import them."""
