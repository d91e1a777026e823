"""Fit a linear model with Dragon's native tensors, a traced function and a gradient tape."""

import rushlight
from rushlight import dragon

rushlight.manual_seed(0)
x = dragon.random.normal((64, 3))
y = x @ dragon.constant([[2], [-1], [0.5]], "float32")
weight = dragon.Tensor((3, 1)).glorot_uniform()
weight.requires_grad = True


@dragon.function
def mean_squared_error(x, y):
    error = x @ weight - y
    return dragon.Mean(error * error)


for step in range(61):
    with dragon.GradientTape() as tape:
        loss = mean_squared_error(x, y)
    (gradient,) = tape.gradient(loss, [weight])
    weight -= 0.1 * gradient
    if step % 20 == 0:
        print(f"step {step}: loss {loss.item():.4f}")
print("weight:", weight.reshape([-1]).numpy())
