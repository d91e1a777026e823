"""Predict the next character of Python's help topics with an LSTM that carries its state from batch to batch."""

import argparse
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from torch import nn

STREAMS, WINDOW = 16, 32


class LanguageModel(nn.Module):
    def __init__(self, symbols, width):
        super().__init__()
        self.embedding = nn.Embedding(symbols, width // 4)
        self.lstm = nn.LSTM(width // 4, width, batch_first=True)
        self.head = nn.Linear(width, symbols)

    def forward(self, characters, state=None):
        features, state = self.lstm(self.embedding(characters), state)
        return self.head(features), state


def loss_on(model, rows, state=None):
    """Return the loss of predicting each character of `rows` from those before it, and the state that is reached."""
    logits, state = model(rows[:, :-1], state)
    return F.cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten()), state


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int, default=400)
    options = parser.parse_args()
    torch.manual_seed(0)

    text = " ".join(" ".join(topics.values()).split())
    codes = {character: code for code, character in enumerate(sorted(set(text)))}
    data = torch.tensor([codes[character] for character in text], device=options.device)
    streams = data[: len(data) // STREAMS * STREAMS].view(STREAMS, -1)
    training, held_out = streams[:, :-128], streams[:, -128:]
    windows = (training.size(1) - 1) // WINDOW

    model = LanguageModel(len(codes), width=128).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    state = None
    for step in range(1, options.steps + 1):
        start = (step - 1) % windows * WINDOW
        loss, state = loss_on(model, training[:, start : start + WINDOW + 1], state if start else None)
        state = tuple(part.detach() for part in state)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step == 1 or step % 100 == 0:
            print(f"step {step} loss: {loss.item():.4f}")

    with torch.no_grad():
        loss, _ = loss_on(model.eval(), held_out)
    print(f"held-out perplexity: {loss.exp().item():.4f}")


if __name__ == "__main__":
    main()
