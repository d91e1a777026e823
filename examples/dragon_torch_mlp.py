"""Fit a small network to a sine wave, in Dragon's torch style."""

from rushlight.dragon.vm import torch

torch.manual_seed(0)
x = torch.empty(128, 1).uniform_(-3, 3)
y = x.sin()
weights = [torch.empty(*shape, requires_grad=True).normal_(0, 0.5) for shape in [(1, 16), (16,), (16, 1)]]
first, bias, second = weights

for step in range(201):
    loss = (torch.addmm(bias, x, first).clamp(min=0).mm(second) - y).square().mean()
    loss.backward()
    with torch.no_grad():
        for weight in weights:
            weight -= 0.03 * weight.grad
            weight.grad.zero_()
    if step % 50 == 0:
        print(f"step {step}: loss {loss.item():.4f}")
