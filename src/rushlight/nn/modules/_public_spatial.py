"""Classes that `nn` exports."""
