"""Fit a variational autoencoder to pictures of rings, which differ in their centre and their radius."""

import argparse

import torch
from torch import nn
from torch.distributions import Bernoulli, Normal, kl_divergence

SIDE = 16


def rings(count):
    """Return `count` random black-and-white pictures, one to a row."""
    axis = torch.linspace(-1, 1, SIDE)
    pixels = torch.cartesian_prod(axis, axis)
    centres, radii = torch.rand(count, 1, 2) - 0.5, 0.25 + 0.35 * torch.rand(count, 1)
    return (((pixels - centres).norm(dim=2) - radii).abs() < 0.15).float()


class Autoencoder(nn.Module):
    def __init__(self, width, latents):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(SIDE**2, width), nn.ELU(), nn.Linear(width, 2 * latents))
        self.decoder = nn.Sequential(nn.Linear(latents, width), nn.ELU(), nn.Linear(width, SIDE**2))

    def forward(self, pictures):
        """Return the two terms of the negative evidence lower bound, in nats per picture."""
        mean, log_deviation = self.encoder(pictures).chunk(2, dim=1)
        posterior = Normal(mean, log_deviation.exp())
        prior = Normal(torch.zeros_like(mean), torch.ones_like(mean))
        likelihood = Bernoulli(logits=self.decoder(posterior.rsample()))
        return -likelihood.log_prob(pictures).sum(dim=1).mean(), kl_divergence(posterior, prior).sum(dim=1).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=1500)
    options = parser.parse_args()
    torch.manual_seed(0)

    training, held_out = rings(4096).to(options.device), rings(512).to(options.device)
    model = Autoencoder(width=128, latents=6).to(options.device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for step in range(1, options.steps + 1):
        reconstruction, divergence = model(training[torch.randint(len(training), (64,))])
        loss = reconstruction + divergence
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 500 == 0:
            print(f"step {step} loss: {loss.item():.3f}")

    with torch.no_grad():
        reconstruction, divergence = model(held_out)
    print(f"held-out reconstruction loss: {reconstruction.item():.3f}")
    print(f"held-out KL divergence: {divergence.item():.3f}")


if __name__ == "__main__":
    main()
