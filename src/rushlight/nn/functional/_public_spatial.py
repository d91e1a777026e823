"""Functions that `nn.functional` exports."""
