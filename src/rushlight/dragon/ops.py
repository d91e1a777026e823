"""Dragon 0.3's operators under one name."""

from rushlight.dragon.operators.array import *
