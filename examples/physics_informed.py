"""Solve the heat equation with a network that sees only the equation, never its solution.

A rod on 0 <= x <= 1 starts at the temperature sin(pi x), has its ends held at zero, and obeys u_t = k u_xx.
"""

import argparse
import math

import torch
from torch import nn

DIFFUSIVITY = 0.2


class Temperature(nn.Module):
    """A function of place and time whose form meets the initial and boundary conditions, whatever its weights."""

    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, x, t):
        return torch.sin(math.pi * x) + t * x * (1 - x) * self.layers(torch.stack([x, t], dim=1)).squeeze(1)


def derivative(values, variable):
    """Differentiate each value by its own point, keeping the result differentiable."""
    return torch.autograd.grad(values.sum(), variable, create_graph=True)[0]


def residual(model, x, t):
    """Return how far the model is from obeying the equation at each point."""
    u = model(x.requires_grad_(), t.requires_grad_())
    return derivative(u, t) - DIFFUSIVITY * derivative(derivative(u, x), x)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=1500)
    options = parser.parse_args()
    torch.manual_seed(0)

    model = Temperature(width=32).to(options.device, torch.float64)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.998)
    for step in range(1, options.steps + 1):
        x, t = (torch.rand(256, dtype=torch.float64).to(options.device) for _ in range(2))
        loss = residual(model, x, t).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step == 1 or step % 500 == 0:
            print(f"step {step} squared residual: {loss.item():.4e}")

    axis = torch.linspace(0, 1, 21, dtype=torch.float64, device=options.device)
    x, t = torch.cartesian_prod(axis, axis).unbind(dim=1)
    exact = torch.sin(math.pi * x) * torch.exp(-DIFFUSIVITY * math.pi**2 * t)
    with torch.no_grad():
        print(f"largest error: {(model(x, t) - exact).abs().max().item():.4e}")


if __name__ == "__main__":
    main()
