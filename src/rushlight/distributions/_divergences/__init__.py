"""KL divergences. Importing this package registers the built-in rules."""

from rushlight.distributions._divergences import alike as alike
from rushlight.distributions._divergences import unlike as unlike
