"""Building C++ extensions."""

from rushlight._placeholders._refusal import refused

CUDA_HOME = None
load = load_inline = BuildExtension = CppExtension = CUDAExtension = refused("C++ extensions")
