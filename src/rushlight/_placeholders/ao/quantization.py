"""Quantization's markers, which pass their input on until a model is converted, as it cannot be here."""

from rushlight._placeholders._refusal import refused
from rushlight.nn import Identity

prepare = prepare_qat = convert = quantize_dynamic = refused("quantized tensors")
fuse_modules = fuse_modules_qat = get_default_qconfig = get_default_qat_qconfig = refused("quantized tensors")


class QuantStub(Identity): ...


class DeQuantStub(Identity): ...
