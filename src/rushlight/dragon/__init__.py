"""Dragon's native tensor, concrete or symbolic, with its functions: `from rushlight import dragon`."""

from rushlight.dragon import bitwise as bitwise
from rushlight.dragon import math as math
from rushlight.dragon import operators as operators
from rushlight.dragon import ops as ops
from rushlight.dragon import random as random
from rushlight.dragon import vm as vm
from rushlight.dragon._functions import cast as cast
from rushlight.dragon._functions import constant as constant
from rushlight.dragon._functions import fill as fill
from rushlight.dragon._functions import identity as identity
from rushlight.dragon._functions import reshape as reshape
from rushlight.dragon._functions import transpose as transpose
from rushlight.dragon._recording import eager_mode as eager_mode
from rushlight.dragon._recording import graph_mode as graph_mode
from rushlight.dragon._rules import DeviceSpec as DeviceSpec
from rushlight.dragon._tape import GradientTape as GradientTape
from rushlight.dragon._tensor import Tensor as Tensor
from rushlight.dragon._tracing import function as function
from rushlight.dragon.ops import *
