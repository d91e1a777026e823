"""The names that this family adds to the top-level package."""

from rushlight._ops.linear.einsum import einsum as einsum
from rushlight._ops.linear.products import addbmm as addbmm
from rushlight._ops.linear.products import addmm as addmm
from rushlight._ops.linear.products import addmv as addmv
from rushlight._ops.linear.products import addr as addr
from rushlight._ops.linear.products import baddbmm as baddbmm
from rushlight._ops.linear.products import bmm as bmm
from rushlight._ops.linear.products import dot as dot
from rushlight._ops.linear.products import matmul as matmul
from rushlight._ops.linear.products import mm as mm
from rushlight._ops.linear.products import mv as mv
from rushlight._ops.linear.products import outer as outer
from rushlight._ops.linear.products import vdot as vdot

ger = outer
