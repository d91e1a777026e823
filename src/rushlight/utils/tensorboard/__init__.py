"""TensorBoard logs."""

from rushlight.utils.tensorboard.writer import SummaryWriter as SummaryWriter
