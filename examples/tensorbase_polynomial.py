"""Fit a cubic, using the members of ATen's C++ `TensorBase` where PyTorch's Python would use others."""

import rushlight as torch

x = torch.linspace(-1, 1, 50)
y = 1 - 2 * x + 3 * x**3
powers = x.unsqueeze(1) ** torch.arange(4)
coefficients = torch.zeros(powers.sym_size(1), **x.options()).set_requires_grad(True)
clipping = coefficients.register_hook(lambda grad: grad.clamp(-0.5, 0.5))

for step in range(201):
    loss = (powers @ coefficients - y).square().mean()
    loss.backward()
    coefficients.set_data(coefficients.tensor_data() - 0.7 * coefficients.grad)
    coefficients.grad = None
    if step == 10:
        coefficients.remove_hook(clipping)
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.4f}")
print(coefficients.toString(), [round(value, 1) for value in coefficients.accessor(torch.float32, 1)])
