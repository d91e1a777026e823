"""The names that this family adds to the top-level package."""

from rushlight._ops.spatial.blocks import channel_shuffle as channel_shuffle
from rushlight._ops.spatial.blocks import pixel_shuffle as pixel_shuffle
from rushlight._ops.spatial.blocks import pixel_unshuffle as pixel_unshuffle
from rushlight._ops.spatial.convolution import conv1d as conv1d
from rushlight._ops.spatial.convolution import conv2d as conv2d
from rushlight._ops.spatial.convolution import conv3d as conv3d
from rushlight._ops.spatial.convolution import conv_tbc as conv_tbc
from rushlight._ops.spatial.convolution import conv_transpose1d as conv_transpose1d
from rushlight._ops.spatial.convolution import conv_transpose2d as conv_transpose2d
from rushlight._ops.spatial.convolution import conv_transpose3d as conv_transpose3d
from rushlight._ops.spatial.convolution import convolution as convolution
from rushlight._ops.spatial.padding import constant_pad_nd as constant_pad_nd
from rushlight._ops.spatial.pooling import adaptive_avg_pool1d as adaptive_avg_pool1d
from rushlight._ops.spatial.pooling import adaptive_max_pool1d_with_indices as _adaptive_max_pool1d_with_indices
from rushlight._ops.spatial.pooling import avg_pool1d as avg_pool1d
from rushlight._ops.spatial.pooling import max_pool1d as max_pool1d
from rushlight._ops.spatial.pooling import max_pool1d_with_indices as max_pool1d_with_indices
from rushlight._ops.spatial.pooling import max_pool2d as max_pool2d
from rushlight._ops.spatial.pooling import max_pool3d as max_pool3d
from rushlight._ops.spatial.sampling import affine_grid_generator as affine_grid_generator
from rushlight._ops.spatial.sampling import grid_sampler as grid_sampler

adaptive_max_pool1d = _adaptive_max_pool1d_with_indices
grid_sampler_2d = grid_sampler_3d = grid_sampler
native_channel_shuffle = channel_shuffle
