"""The names that this family adds to the top-level package."""

from rushlight._ops.random.continuous import normal as normal
from rushlight._ops.random.continuous import rand as rand
from rushlight._ops.random.continuous import rand_like as rand_like
from rushlight._ops.random.continuous import randn as randn
from rushlight._ops.random.continuous import randn_like as randn_like
from rushlight._ops.random.discrete import bernoulli as bernoulli
from rushlight._ops.random.discrete import binomial as binomial
from rushlight._ops.random.discrete import multinomial as multinomial
from rushlight._ops.random.discrete import poisson as poisson
from rushlight._ops.random.discrete import randint as randint
from rushlight._ops.random.discrete import randint_like as randint_like
from rushlight._ops.random.discrete import randperm as randperm
from rushlight._ops.random.generator import Generator as Generator
from rushlight._ops.random.generator import default_generator as default_generator
from rushlight._ops.random.generator import get_rng_state as get_rng_state
from rushlight._ops.random.generator import initial_seed as initial_seed
from rushlight._ops.random.generator import manual_seed as manual_seed
from rushlight._ops.random.generator import seed as seed
from rushlight._ops.random.generator import set_rng_state as set_rng_state
