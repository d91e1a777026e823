"""Recurrent networks: single steps, whole layers, and packed sequences."""
