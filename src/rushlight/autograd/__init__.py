"""Gradients: running backward, choosing when to record, and writing ops with their own derivatives."""

from rushlight._base.differentiation import backward as backward
from rushlight._base.differentiation import grad as grad
from rushlight.autograd.function import Function as Function
from rushlight.autograd.grad_mode import enable_grad as enable_grad
from rushlight.autograd.grad_mode import inference_mode as inference_mode
from rushlight.autograd.grad_mode import no_grad as no_grad
from rushlight.autograd.grad_mode import set_grad_enabled as set_grad_enabled
from rushlight.autograd.variable import Variable as Variable
