"""Dragon 0.3's operators."""

from rushlight.dragon.operators import array as array
