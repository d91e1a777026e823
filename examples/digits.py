"""Classify scikit-learn's 8 x 8 handwritten digits with a small convolutional network."""

import argparse

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split


def convolution(channels_in, channels_out):
    """Return a block that halves the height and the width."""
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, 3, padding=1, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.SiLU(),
        nn.AvgPool2d(2),
    )


@torch.no_grad()
def evaluate(model, loader, device):
    """Return the mean loss and the accuracy."""
    model.eval()
    loss = correct = 0
    for images, labels in loader:
        logits, labels = model(images.to(device)), labels.to(device)
        loss += F.cross_entropy(logits, labels, reduction="sum").item()
        correct += (logits.argmax(dim=1) == labels).sum().item()
    return loss / len(loader.dataset), correct / len(loader.dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=12)
    options = parser.parse_args()
    device = torch.device(options.device)
    torch.manual_seed(0)

    digits = load_digits()
    dataset = TensorDataset(torch.from_numpy(digits.images).float().unsqueeze(1) / 16, torch.tensor(digits.target))
    training, held_out = random_split(dataset, [0.8, 0.2])
    batches = DataLoader(training, batch_size=64, shuffle=True, drop_last=True)

    model = nn.Sequential(convolution(1, 16), convolution(16, 32), nn.Flatten(), nn.Dropout(0.1), nn.Linear(128, 10))
    model.to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs * len(batches))

    for epoch in range(1, options.epochs + 1):
        model.train()
        total = 0
        for images, labels in batches:
            loss = F.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        if epoch == 1 or epoch % 4 == 0:
            print(f"epoch {epoch} loss: {total / len(batches):.5f}")

    loss, accuracy = evaluate(model, DataLoader(held_out, batch_size=512), device)
    print(f"held-out loss: {loss:.5f}")
    print(f"held-out accuracy: {accuracy:.4f}")


if __name__ == "__main__":
    main()
