"""Convolution, pooling, resampling and recurrence."""
