"""Reduces the results of selecting ops to a form that does not depend on which of several equal values was picked.

PyTorch leaves that choice unspecified. Each entry takes the library `t`, the op's result and the sample's arguments.
"""


def _picked(t, x, values, indices, dim):
    """Return the values, what the indices point at, how many of them repeat, and a zero if gradients follow them."""
    chosen = x.gather(dim, indices)
    uses = t.zeros_like(x, dtype=t.int64).scatter_add(dim, indices, t.ones_like(indices))
    return values.detach(), chosen.detach(), (uses > 1).sum(), values - chosen if values.requires_grad else None


def _one_picked(t, result, x, dim=-1, keepdim=False):
    return _picked(t, x, *[part if keepdim or not x.ndim else part.unsqueeze(dim) for part in result], dim)


def _kthvalue(t, result, x, k, dim=-1, keepdim=False):
    return _one_picked(t, result, x, dim, keepdim)


def _topk(t, result, x, k, dim=-1, largest=True, sorted=True):
    if not sorted:
        order = result.values.argsort(dim)
        result = [part.gather(dim, order) for part in result]
    return _picked(t, x, *result, dim)


def _sort(t, result, x, dim=-1, descending=False, stable=False):
    return result if stable else _picked(t, x, *result, dim)


def _argsort(t, indices, x, dim=-1, descending=False, stable=False):
    return indices if stable else _picked(t, x.detach(), x.detach().gather(dim, indices), indices, dim)


def _msort(t, values, x):
    """Square the values, so that each one's gradient is right only at an element that equals it."""
    return values.detach(), (values * values).sum(0) if values.requires_grad else None


TIES = {"argsort": _argsort, "kthvalue": _kthvalue, "mode": _one_picked, "msort": _msort, "sort": _sort, "topk": _topk}
