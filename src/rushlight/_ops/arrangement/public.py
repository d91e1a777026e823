"""The names that this family adds to the top-level package."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from rushlight._ops.arrangement.diagonals import diag as diag
from rushlight._ops.arrangement.diagonals import diag_embed as diag_embed
from rushlight._ops.arrangement.diagonals import diagflat as diagflat
from rushlight._ops.arrangement.diagonals import trace as trace
from rushlight._ops.arrangement.diagonals import tril as tril
from rushlight._ops.arrangement.diagonals import triu as triu
from rushlight._ops.arrangement.diagonals import vander as vander
from rushlight._ops.arrangement.factories import empty as empty
from rushlight._ops.arrangement.factories import empty_permuted as empty_permuted
from rushlight._ops.arrangement.factories import empty_strided as empty_strided
from rushlight._ops.arrangement.factories import full as full
from rushlight._ops.arrangement.factories import full_like as full_like
from rushlight._ops.arrangement.factories import ones as ones
from rushlight._ops.arrangement.factories import ones_like as ones_like
from rushlight._ops.arrangement.factories import scalar_tensor as scalar_tensor
from rushlight._ops.arrangement.factories import zeros as zeros
from rushlight._ops.arrangement.factories import zeros_like as zeros_like
from rushlight._ops.arrangement.gathering import gather as gather
from rushlight._ops.arrangement.gathering import index_select as index_select
from rushlight._ops.arrangement.gathering import masked_select as masked_select
from rushlight._ops.arrangement.gathering import take as take
from rushlight._ops.arrangement.gathering import take_along_dim as take_along_dim
from rushlight._ops.arrangement.joining import block_diag as block_diag
from rushlight._ops.arrangement.joining import cat as cat
from rushlight._ops.arrangement.joining import column_stack as column_stack
from rushlight._ops.arrangement.joining import dstack as dstack
from rushlight._ops.arrangement.joining import hstack as hstack
from rushlight._ops.arrangement.joining import stack as stack
from rushlight._ops.arrangement.joining import vstack as vstack
from rushlight._ops.arrangement.ranges import arange as arange
from rushlight._ops.arrangement.ranges import eye as eye
from rushlight._ops.arrangement.ranges import linspace as linspace
from rushlight._ops.arrangement.ranges import logspace as logspace
from rushlight._ops.arrangement.ranges import range as range
from rushlight._ops.arrangement.ranges import tril_indices as tril_indices
from rushlight._ops.arrangement.ranges import triu_indices as triu_indices
from rushlight._ops.arrangement.ranks import atleast_1d as atleast_1d
from rushlight._ops.arrangement.ranks import atleast_2d as atleast_2d
from rushlight._ops.arrangement.ranks import atleast_3d as atleast_3d
from rushlight._ops.arrangement.ranks import broadcast_shapes as broadcast_shapes
from rushlight._ops.arrangement.ranks import broadcast_tensors as broadcast_tensors
from rushlight._ops.arrangement.ranks import meshgrid as meshgrid
from rushlight._ops.arrangement.repeating import flip as flip
from rushlight._ops.arrangement.repeating import fliplr as fliplr
from rushlight._ops.arrangement.repeating import flipud as flipud
from rushlight._ops.arrangement.repeating import repeat_interleave as repeat_interleave
from rushlight._ops.arrangement.repeating import roll as roll
from rushlight._ops.arrangement.repeating import rot90 as rot90
from rushlight._ops.arrangement.repeating import tile as tile

concat = concatenate = cat
row_stack = vstack
empty_like = zeros_like
newaxis = None
