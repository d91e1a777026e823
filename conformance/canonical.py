"""Reduces results that are unique only up to sign, phase or order to a form that can be compared.

Each entry takes the library `t`, the op's result and the sample's positional arguments. What it returns must still pin
the answer down, for example as the factors multiplied back together beside the values that are unique.
"""

CANONICAL = {}
