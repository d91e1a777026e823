"""Tensors without data that claim a real device."""

from rushlight._placeholders._refusal import Refused


class FakeTensor(Refused, feature="fake tensors; use the meta device"): ...


class FakeTensorMode(Refused, feature="fake tensors; use the meta device"): ...
