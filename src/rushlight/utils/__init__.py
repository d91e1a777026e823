"""Helpers around the core: hooks, data loading and checkpointing."""
