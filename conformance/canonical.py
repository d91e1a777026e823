"""Reduces results that are unique only up to sign, phase or order to a form that can be compared.

Each entry takes the library `t`, the op's result and the sample's positional arguments. What it returns must still pin
the answer down, for example as the factors multiplied back together beside the values that are unique.
"""


def _squares(vectors):
    return (vectors * vectors.conj()).real


def _product(u, s, v):
    """Return what an SVD multiplies back to, its values, and the products that show its vectors to be orthonormal."""
    size = s.shape[-1]
    return (u[..., :size] * s.unsqueeze(-2)) @ v[..., :size].mH, s, (u.mH @ u).detach(), (v.mH @ v).detach()


def _svd(t, result, *arguments):
    u, s, v = result
    size = s.shape[-1]
    return *_product(u, s, v), _squares(u[..., :size]), _squares(v[..., :size])


def _linalg_svd(t, result, *arguments):
    return _svd(t, (result.U, result.S, result.Vh.mH))


def _low_rank(t, result, *arguments):
    return _product(*result)


def _eigh(t, result, *arguments):
    values, vectors = result
    return values, _squares(vectors), (vectors * values.unsqueeze(-2)) @ vectors.mH


def _order(values):
    """Sort along a slanted line, on which conjugates do not tie."""
    return (values.real + 0.37 * values.imag).argsort(-1)


def _eigvals(t, values, *arguments):
    return values.gather(-1, _order(values))


def _eig(t, result, matrix):
    values, vectors = result
    sizes = _squares(vectors).gather(-1, _order(values).unsqueeze(-2).expand_as(vectors))
    misfit = matrix.to(vectors.dtype) @ vectors - vectors * values.unsqueeze(-2)
    return _eigvals(t, values), sizes, (matrix + misfit).detach()


def _logarithm(t, result, *arguments):
    """A complex logarithm is unique only up to whole turns."""
    return (result.real, result.imag.cos(), result.imag.sin()) if result.is_complex() else result


CANONICAL = {
    "linalg.eig": _eig,
    "linalg.eigh": _eigh,
    "linalg.eigvals": _eigvals,
    "linalg.svd": _linalg_svd,
    "logcumsumexp": _logarithm,
    "pca_lowrank": _low_rank,
    "svd": _svd,
    "svd_lowrank": _low_rank,
}
