"""A PyTorch script that never mentions a device. It prints where its model ended up, and how well it did."""

import io

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler, random_split

torch.manual_seed(0)
points = np.random.default_rng(0).normal(size=(160, 4)).astype(np.float32)
x = torch.from_numpy(points)
x = x + 0.01 * torch.randn(x.shape, generator=torch.Generator().manual_seed(1))
y = torch.LongTensor(points.sum(1) > 0)
training, held_out = random_split(TensorDataset(x, y), [128, 32], generator=torch.Generator().manual_seed(2))
model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Dropout(0.1), nn.Linear(16, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
for order in ({"shuffle": True}, {"sampler": WeightedRandomSampler([1.0] * 128, 128)}):
    for inputs, targets in DataLoader(training, batch_size=16, **order):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()

torch.save(model.state_dict(), file := io.BytesIO())
model.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
chosen = torch.tensor(held_out.indices)
with torch.no_grad():
    guesses = model.eval()(torch.from_numpy(points)[chosen]).argmax(1)
record = torch.from_numpy(np.zeros(32, bool))
record[torch.arange(32)] = guesses == y[chosen]
assert np.array_equal(record, guesses.numpy() == np.asarray(y[chosen]))
lengths = nn.utils.rnn.pack_padded_sequence(torch.ones(3, 2, 4), torch.tensor([3, 2]))
assert nn.utils.rnn.pad_packed_sequence(nn.GRU(4, 2)(lengths)[0])[1].tolist() == [3, 2]
print(model[0].weight.device, record.float().mean().item())
