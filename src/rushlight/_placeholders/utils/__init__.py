"""Placeholders under `utils`."""
