import operator

import numpy as np
import pytest
import torch

import rushlight

# The arguments that follow the first, and the ops that take them.
CALLS = [
    (lambda t: (), "bernoulli cartesian_prod chain_matmul combinations diag fliplr flipud histc is_conj logit"),
    (lambda t: (), "nan_to_num poisson resolve_neg rot90 tril triu vander"),
    (lambda t: (), "linalg.cond linalg.diagonal linalg.eig linalg.matrix_norm linalg.matrix_rank"),
    (lambda t: (1,), "hsplit multinomial repeat_interleave roll special.logsumexp tensor_split unsafe_split"),
    (lambda t: ((0,),), "flip tile"),
    (lambda t: (t.eye(2),), "binomial cdist dist linalg.vecdot slice_scatter"),
    (lambda t: (t.eye(2), t.eye(2)), "addcdiv addcmul lerp"),
    (lambda t: (t.eye(2).long(),), "take take_along_dim"),
    (lambda t: (t.eye(2).bool(),), "masked_select"),
    (lambda t: (0, t.eye(2).long()), "gather"),
    (lambda t: (0, t.eye(2).long(), t.eye(2)), "scatter scatter_add"),
    (lambda t: (0, t.arange(2)), "index_select"),
    (lambda t: (0, t.arange(2), t.eye(2)), "index_add index_copy"),
]
OTHERS = {name: others for others, names in CALLS for name in names.split()}


@pytest.mark.parametrize("name", OTHERS)
def test_ndarray_in_place_of_a_tensor_is_refused(name):
    for t in (torch, rushlight):
        with pytest.raises(TypeError):
            operator.attrgetter(name)(t)(np.eye(2, dtype=np.float32), *OTHERS[name](t))
