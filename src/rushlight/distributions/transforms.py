"""Differentiable maps, with their inverses and the volume that they change."""

from rushlight.distributions._transforms.base import Transform as Transform
from rushlight.distributions._transforms.combining import CatTransform as CatTransform
from rushlight.distributions._transforms.combining import ComposeTransform as ComposeTransform
from rushlight.distributions._transforms.combining import IndependentTransform as IndependentTransform
from rushlight.distributions._transforms.combining import ReshapeTransform as ReshapeTransform
from rushlight.distributions._transforms.combining import StackTransform as StackTransform
from rushlight.distributions._transforms.combining import identity_transform as identity_transform
from rushlight.distributions._transforms.elementwise import AbsTransform as AbsTransform
from rushlight.distributions._transforms.elementwise import AffineTransform as AffineTransform
from rushlight.distributions._transforms.elementwise import (
    CumulativeDistributionTransform as CumulativeDistributionTransform,
)
from rushlight.distributions._transforms.elementwise import ExpTransform as ExpTransform
from rushlight.distributions._transforms.elementwise import PowerTransform as PowerTransform
from rushlight.distributions._transforms.elementwise import SigmoidTransform as SigmoidTransform
from rushlight.distributions._transforms.elementwise import SoftplusTransform as SoftplusTransform
from rushlight.distributions._transforms.elementwise import TanhTransform as TanhTransform
from rushlight.distributions._transforms.structured import CorrCholeskyTransform as CorrCholeskyTransform
from rushlight.distributions._transforms.structured import LowerCholeskyTransform as LowerCholeskyTransform
from rushlight.distributions._transforms.structured import PositiveDefiniteTransform as PositiveDefiniteTransform
from rushlight.distributions._transforms.structured import SoftmaxTransform as SoftmaxTransform
from rushlight.distributions._transforms.structured import StickBreakingTransform as StickBreakingTransform
