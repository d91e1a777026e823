"""Tensor subclasses that libraries test for."""

from rushlight._placeholders._subclasses.fake_tensor import FakeTensor as FakeTensor
from rushlight._placeholders._subclasses.fake_tensor import FakeTensorMode as FakeTensorMode
