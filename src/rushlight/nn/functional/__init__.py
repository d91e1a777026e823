"""The layers as functions."""

from rushlight.nn.functional._public_neural import *
from rushlight.nn.functional._public_spatial import *
