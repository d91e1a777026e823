"""Mixed precision: products in a narrower dtype, and scaling that keeps small gradients from vanishing."""

from rushlight.amp.autocast_mode import autocast as autocast
from rushlight.amp.autocast_mode import custom_bwd as custom_bwd
from rushlight.amp.autocast_mode import custom_fwd as custom_fwd
from rushlight.amp.autocast_mode import is_autocast_available as is_autocast_available
from rushlight.amp.grad_scaler import GradScaler as GradScaler
