"""Fit three clusters by k-means, as a symbolic graph of Dragon 0.3's array operators."""

import numpy as np

from rushlight import dragon
from rushlight.dragon import ops

rng = np.random.default_rng(0)
data = np.concatenate([rng.normal(centre, 0.3, (50, 2)) for centre in ([-2, 0], [2, 0], [0, 3])])

points = dragon.Tensor("points", shape=[None, 2]).Variable()
centres = dragon.Tensor("centres", shape=[3, 2]).Variable()
gaps = ops.ExpandDims(points, 1) - centres
distances = ops.Sum(gaps * gaps, 2)
members = ops.OneHot(ops.ArgMin(distances, 1), 3).astype("float32")
means = ops.Transpose(members) @ points / ops.ExpandDims(ops.Sum(members, 0), 1)
improve = dragon.function([points, centres], [ops.Mean(ops.Min(distances, 1)), means])

guess = [[-0.1, 0], [0.1, 0], [0, 0.5]]
for step in range(4):
    loss, guess = improve(data, guess)
    print(f"step {step}: loss {loss:.4f}")
print("centres:", guess.round(1).tolist())
