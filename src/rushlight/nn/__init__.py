"""Layers, losses and containers."""

from rushlight.nn import functional as functional
from rushlight.nn.modules import *
