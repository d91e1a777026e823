"""The names that this family adds to the top-level package."""

from rushlight._ops.core.attributes import get_device as get_device
from rushlight._ops.core.attributes import is_complex as is_complex
from rushlight._ops.core.attributes import is_floating_point as is_floating_point
from rushlight._ops.core.attributes import is_inference as is_inference
from rushlight._ops.core.attributes import is_same_size as is_same_size
from rushlight._ops.core.attributes import is_signed as is_signed
from rushlight._ops.core.attributes import is_tensor as is_tensor
from rushlight._ops.core.attributes import numel as numel
from rushlight._ops.core.construction import as_tensor as as_tensor
from rushlight._ops.core.construction import from_jax as from_jax
from rushlight._ops.core.construction import from_numpy as from_numpy
from rushlight._ops.core.construction import tensor as tensor
from rushlight._ops.core.copying import clone as clone
from rushlight._ops.core.copying import fill as fill
from rushlight._ops.core.copying import fill_ as fill_
from rushlight._ops.core.copying import zero_ as zero_
from rushlight._ops.core.export import is_nonzero as is_nonzero
from rushlight._ops.core.gradients import detach as detach
from rushlight._ops.core.gradients import detach_ as detach_
from rushlight._ops.core.indexing import index_put as index_put
from rushlight._ops.core.indexing import index_put_ as index_put_
from rushlight._ops.core.lifecycle import BFloat16Tensor as BFloat16Tensor
from rushlight._ops.core.lifecycle import BoolTensor as BoolTensor
from rushlight._ops.core.lifecycle import ByteTensor as ByteTensor
from rushlight._ops.core.lifecycle import CharTensor as CharTensor
from rushlight._ops.core.lifecycle import DoubleTensor as DoubleTensor
from rushlight._ops.core.lifecycle import FloatTensor as FloatTensor
from rushlight._ops.core.lifecycle import HalfTensor as HalfTensor
from rushlight._ops.core.lifecycle import IntTensor as IntTensor
from rushlight._ops.core.lifecycle import LongTensor as LongTensor
from rushlight._ops.core.lifecycle import ShortTensor as ShortTensor
from rushlight._ops.core.slicing import as_strided as as_strided
from rushlight._ops.core.slicing import as_strided_ as as_strided_
from rushlight._ops.core.slicing import chunk as chunk
from rushlight._ops.core.slicing import diagonal as diagonal
from rushlight._ops.core.slicing import narrow as narrow
from rushlight._ops.core.slicing import resize_as_ as resize_as_
from rushlight._ops.core.slicing import select as select
from rushlight._ops.core.slicing import split as split
from rushlight._ops.core.slicing import split_with_sizes as split_with_sizes
from rushlight._ops.core.slicing import unbind as unbind
from rushlight._ops.core.views import broadcast_to as broadcast_to
from rushlight._ops.core.views import flatten as flatten
from rushlight._ops.core.views import movedim as movedim
from rushlight._ops.core.views import permute as permute
from rushlight._ops.core.views import ravel as ravel
from rushlight._ops.core.views import reshape as reshape
from rushlight._ops.core.views import squeeze as squeeze
from rushlight._ops.core.views import swapaxes as swapaxes
from rushlight._ops.core.views import t as t
from rushlight._ops.core.views import transpose as transpose
from rushlight._ops.core.views import unflatten as unflatten
from rushlight._ops.core.views import unsqueeze as unsqueeze

swapdims = transpose
moveaxis = movedim
