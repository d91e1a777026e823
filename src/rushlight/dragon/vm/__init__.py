"""Other frameworks' styles, as Dragon offers them."""

from rushlight.dragon.vm import torch as torch
