"""Train a small character-level GPT and sample from it. A plain PyTorch script: run it with either library.

python -m rushlight examples/char_gpt.py [--text FILE]
"""

import argparse
import math
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    """Causal self-attention and then a two-layer perceptron, each added to its input."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.before_attention = nn.LayerNorm(width)
        self.queries_keys_values = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        batch, length, width = x.shape
        parts = self.queries_keys_values(self.before_attention(x)).split(width, dim=2)
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).reshape(batch, length, width))
        return x + self.perceptron(x)


class GPT(nn.Module):
    def __init__(self, symbols, context, width, layers, heads=4):
        super().__init__()
        self.context = context
        self.symbol = nn.Embedding(symbols, width)
        self.position = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(layers)])
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, symbols)

    def forward(self, tokens):
        x = self.symbol(tokens) + self.position(torch.arange(tokens.shape[1], device=tokens.device))
        return self.head(self.norm(self.blocks(x)))

    @torch.no_grad()
    def sample(self, tokens, count, temperature=0.7):
        for _ in range(count):
            logits = self(tokens[:, -self.context :])[:, -1]
            tokens = torch.cat([tokens, torch.multinomial(F.softmax(logits / temperature, dim=-1), 1)], dim=1)
        return tokens


def encode(text):
    """Return the text's distinct characters, and the text as indices into them."""
    alphabet = sorted(set(text))
    number = {character: index for index, character in enumerate(alphabet)}
    return alphabet, torch.tensor([number[character] for character in text])


def training_steps(model, data, batch, steps):
    """Yield the loss of each step of AdamW, with warm-up, cosine decay and clipping."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 30, 0.55 + 0.45 * math.cos(math.pi * step / steps))
    )
    for _ in range(steps):
        starts = torch.randint(len(data) - model.context, (batch,))
        rows = torch.stack([data[start : start + model.context + 1] for start in starts])
        loss = F.cross_entropy(model(rows[:, :-1]).flatten(0, 1), rows[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        yield loss.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file to learn from, instead of Python's help topics")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--sample", type=int, default=400, help="how many characters to generate")
    parser.add_argument("--losses", action="store_true", help="print every loss instead of a progress bar")
    options = parser.parse_args()
    try:
        text = options.text.read_text("utf-8-sig") if options.text else "\n".join(topics.values())
    except (OSError, UnicodeDecodeError) as error:
        sys.exit(f"cannot read {options.text} as UTF-8 text: {error}")
    context = 64
    if len(text) <= context:
        sys.exit(f"the text has {len(text)} characters, but more than {context} are needed")

    torch.manual_seed(0)
    alphabet, data = encode(text)
    model = GPT(len(alphabet), context, width=96, layers=3)
    print(f"{sum(p.numel() for p in model.parameters()):,} parameters, {len(text):,} characters")
    started = time.perf_counter()
    for step, loss in enumerate(training_steps(model, data, 16, options.steps), 1):
        if options.losses:
            print(f"step {step} loss {loss:.6f}")
        elif step % 10 == 0 or step == options.steps:
            bar = "#" * (30 * step // options.steps)
            pace = step / (time.perf_counter() - started)
            end = "\n" if step == options.steps else ""
            print(f"\r[{bar:<30}] {step}/{options.steps}  loss {loss:.3f}  {pace:.1f} steps/s", end=end, flush=True)
    print("".join(alphabet[index] for index in model.eval().sample(data[None, :1], options.sample)[0].tolist()))


if __name__ == "__main__":
    main()
