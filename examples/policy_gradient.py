"""Teach an agent to park a sliding puck, by policy gradients with a learned baseline."""

import argparse

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

PUCKS, MOVES, DISCOUNT = 32, 20, 0.9


class Rink:
    """Pucks that each slide on a line. A move pushes left, coasts or pushes right; the reward peaks at the origin."""

    def __init__(self, rng):
        self.position, self.velocity = rng.uniform(-1, 1, PUCKS), np.zeros(PUCKS)

    def observe(self):
        return np.stack([self.position, self.velocity], axis=1).astype(np.float32)

    def step(self, actions):
        self.velocity = 0.9 * self.velocity + 0.3 * (actions - 1)
        self.position = self.position + 0.2 * self.velocity
        return np.exp(-8 * self.position**2)


def perceptron(outputs):
    return nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, outputs))


def play(policy, rink, device):
    """Return the observations, the log-probabilities of the chosen actions and the rewards, one row per move."""
    observations, log_probabilities, rewards = [], [], []
    for _ in range(MOVES):
        observation = torch.from_numpy(rink.observe()).to(device)
        choice = Categorical(logits=policy(observation))
        actions = choice.sample()
        observations.append(observation)
        log_probabilities.append(choice.log_prob(actions))
        rewards.append(rink.step(actions.cpu().numpy()))
    return torch.stack(observations), torch.stack(log_probabilities), np.stack(rewards)


def discounted(rewards):
    """Return what each move and those after it earned."""
    returns = rewards.copy()
    for move in reversed(range(len(returns) - 1)):
        returns[move] += DISCOUNT * returns[move + 1]
    return returns


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=120)
    options = parser.parse_args()
    torch.manual_seed(0)
    rng = np.random.default_rng(0)

    policy, baseline = perceptron(3).to(options.device), perceptron(1).to(options.device)
    optimizer = torch.optim.Adam([{"params": policy.parameters()}, {"params": baseline.parameters(), "lr": 0.03}], 0.01)
    for step in range(1, options.steps + 1):
        observations, log_probabilities, rewards = play(policy, Rink(rng), options.device)
        returns = torch.tensor(discounted(rewards), dtype=torch.float32, device=options.device)
        expected = baseline(observations).squeeze(-1)
        loss = F.mse_loss(expected, returns) - (log_probabilities * (returns - expected.detach())).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 40 == 0:
            print(f"step {step} reward: {rewards.sum(axis=0).mean():.4f}")

    with torch.no_grad():
        _, log_probabilities, rewards = play(policy, Rink(rng), options.device)
    print(f"final reward: {rewards.sum(axis=0).mean():.4f}")
    print(f"final entropy: {-log_probabilities.mean().item():.4f}")


if __name__ == "__main__":
    main()
