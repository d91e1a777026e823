"""Placeholders under `nn.attention`."""
