"""The entries that are known not to agree, and why. Naming one here does not change how it is counted."""

GAPS = {
    "as_strided_scatter": "PyTorch's gradient disagrees with its own finite differences; rushlight's agrees with them.",
    "chalf": "The result would be complex32, which XLA lacks.",
    "complex": "From float16 the result would be complex32, which XLA lacks.",
    "view_as_complex": "From float16 the result would be complex32, which XLA lacks.",
}
