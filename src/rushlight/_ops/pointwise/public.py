"""The names that this family adds to the top-level package."""

from rushlight._ops.pointwise.arithmetic import add as add
from rushlight._ops.pointwise.arithmetic import mul as mul
from rushlight._ops.pointwise.arithmetic import sub as sub
from rushlight._ops.pointwise.arithmetic import true_divide as true_divide
