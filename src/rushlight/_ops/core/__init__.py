"""The ops that are about tensors themselves: attributes, views, indexing, copies, gradients and conversion."""

from rushlight._ops.core.attributes import AttributeMethods
from rushlight._ops.core.copying import CopyingMethods
from rushlight._ops.core.export import ExportMethods
from rushlight._ops.core.gradients import GradientMethods
from rushlight._ops.core.indexing import IndexingMethods
from rushlight._ops.core.lifecycle import LifecycleMethods
from rushlight._ops.core.slicing import SlicingMethods
from rushlight._ops.core.views import ViewMethods


class CoreMethods(
    LifecycleMethods,
    ViewMethods,
    SlicingMethods,
    IndexingMethods,
    CopyingMethods,
    ExportMethods,
    GradientMethods,
    AttributeMethods,
):
    __slots__ = ()
