"""The steady suite's sizes: one as in a tutorial, and one that takes PyTorch at least 30 ms a step on two cores."""

SIZES = {
    "mlp-small": {"features": 64, "width": 128, "batch": 64},
    "mlp-large": {"features": 784, "width": 1024, "batch": 512},
    "polynomial-small": {"points": 2000},
    "polynomial-large": {"points": 4_000_000},
    "gpt-small": {"width": 64, "context": 32, "batch": 16},
    "gpt-large": {"width": 128, "context": 64, "batch": 32},
    "cnn-small": {"colours": 1, "side": 28, "channels": 8, "batch": 32},
    "cnn-large": {"colours": 3, "side": 32, "channels": 32, "batch": 128},
    "lstm-small": {"width": 32, "length": 20, "batch": 16},
    "lstm-large": {"width": 256, "length": 64, "batch": 32},
    "gru_cell-small": {"width": 32, "batch": 16},
    "gru_cell-large": {"width": 256, "batch": 128},
    "physics-small": {"width": 32, "points": 256},
    "physics-large": {"width": 128, "points": 4096},
    "stencil-small": {"sweeps": 5},
    "stencil-large": {"sweeps": 100},
}

# For each workload, the sizes to multiply by ten when checking that time and memory grow no faster than the work.
GROWTH = {
    "mlp-large": ["batch"],
    "gpt-small": ["batch", "layers", "context"],
    "cnn-small": ["batch"],
    "lstm-small": ["length"],
    "gru_cell-small": ["length"],
}
DEFAULTS = {"layers": 4, "length": 30}
