"""Fit a softmax classifier to three blobs, with flint's tensor."""

import numpy as np

from rushlight.flint import Tensor

rng = np.random.default_rng(0)
labels = rng.integers(3, size=90)
points = Tensor(np.float32(np.array([[-2, 0], [2, 0], [0, 3]])[labels] + rng.normal(0, 0.5, (90, 2))))
weight, bias = Tensor.zeros(2, 3, requires_grad=True), Tensor.zeros(3, requires_grad=True)

for step in range(41):
    scores = (points @ weight + bias).log_softmax()
    loss = -scores[np.arange(90), labels].sum() / 90
    loss.backward()
    for parameter in (weight, bias):
        parameter.data -= 0.5 * parameter.grad
        parameter.zero_grad()
    if step % 10 == 0:
        print(f"step {step}: loss {float(loss):.4f}")
print("accuracy:", np.mean(scores.argmax(1).data == labels))
