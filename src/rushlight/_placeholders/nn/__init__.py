"""Placeholders under `nn`."""
