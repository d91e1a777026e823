"""A plain PyTorch script that uses other people's libraries, and writes what each task gives to FOLDER/NAME.npz.

Usage: tasks.py FOLDER [NAME...]
"""

import copy
import sys
import tempfile
import traceback
from pathlib import Path

import numpy as np
import torch
from PIL import Image


def photograph():
    """Return a smooth, colourful picture that is the same on every run."""
    coarse = np.random.default_rng(0).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((320, 240), Image.Resampling.BICUBIC)


def fine_tune(pretrained, images, dtype, steps):
    """Teach a copy of a ResNet that each image is a class of its own."""
    model, losses = copy.deepcopy(pretrained).to(dtype).train(), []
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images.to(dtype)), torch.arange(len(images)))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    found = {"losses": losses, "head": model.fc.weight, "stem": model.conv1.weight, "variance": model.bn1.running_var}
    return {f"{name} after step {steps} in {dtype}": item for name, item in found.items()}


def distilgpt2():
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    model = AutoModelForCausalLM.from_pretrained(name)
    prompt = AutoTokenizer.from_pretrained(name)("A rushlight is a kind of candle, made by", return_tensors="pt")
    with torch.no_grad():
        logits = model(**prompt).logits
    greedy = model.generate(**prompt, max_new_tokens=20, do_sample=False, pad_token_id=50256)
    sampled = model.generate(**prompt, max_new_tokens=5, do_sample=True, top_k=20, top_p=0.9, pad_token_id=50256)
    return {"logits": logits, "greedy tokens": greedy, "sampled tokens": sampled}


def minilm():
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    sentences = ["The wick burns slowly.", "Rushes were peeled, dried and drawn through melted fat.", "Light"]
    batch = AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")

    def embed(model):
        mask = batch["attention_mask"].unsqueeze(-1)
        with torch.inference_mode():
            return torch.nn.functional.normalize((model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1))

    model = AutoModel.from_pretrained(name)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        return {"embeddings": embed(model), "after save_pretrained": embed(AutoModel.from_pretrained(folder))}


def resnet18():
    import timm

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    with torch.no_grad():
        logits = model(transform(photograph()).unsqueeze(0))
    model.reset_classifier(4)
    images = torch.stack([transform(photograph().rotate(90 * turn))[:, ::2, ::2] for turn in range(4)])
    # Rounding flips ReLUs, so that from the second step PyTorch's own float32 gradients are 1% from its float64 ones.
    # Only in float64 can several steps be compared closely.
    return {"logits": logits} | fine_tune(model, images, torch.float32, 1) | fine_tune(model, images, torch.float64, 3)


def torchvision():
    from torchvision import models, transforms
    from torchvision.utils import make_grid

    augment = transforms.Compose(
        [
            transforms.RandomResizedCrop(64),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.ColorJitter(0.3, 0.3, 0.3, 0.1),
            transforms.Resize(48),
            transforms.GaussianBlur(3),
            transforms.Normalize([0.5] * 3, [0.25] * 3),
        ]
    )
    images = torch.stack([augment(photograph()) for _ in range(2)])
    with torch.no_grad():
        logits = models.resnet18(num_classes=5)(images)
    return {"transforms": images, "grid": make_grid(images, normalize=True), "seeded resnet18": logits}


def einops():
    from einops import einsum, rearrange, reduce, repeat
    from einops.layers.torch import Rearrange

    x = torch.randn(2, 4, 6, requires_grad=True)
    patches = Rearrange("b (h p) w -> b h (p w)", p=2)(x)
    pooled = reduce(repeat(patches, "b h w -> b h w c", c=3), "b h w c -> b w", "max")
    product = einsum(pooled, rearrange(pooled, "b w -> w b"), "b w, w c -> b c")
    product.sum().backward()
    return {"product": product, "gradient": x.grad}


def safetensors():
    from safetensors.torch import load, load_file, save, save_file

    tensors = {"float": torch.randn(3, 4), "narrow": torch.randn(5).bfloat16(), "int": torch.arange(6).view(2, 3)}
    with tempfile.TemporaryDirectory() as folder:
        save_file(tensors, Path(folder, "weights"))
        loaded, written = load_file(Path(folder, "weights")), np.fromfile(Path(folder, "weights"), np.uint8)
        return {"bytes": written, "from bytes": load(save(tensors))["int"]} | {k: v.double() for k, v in loaded.items()}


def huggingface_hub():
    from huggingface_hub import PyTorchModelHubMixin

    class Tied(torch.nn.Module, PyTorchModelHubMixin):
        def __init__(self, width: int):
            super().__init__()
            self.embed, self.head = torch.nn.Embedding(7, width), torch.nn.Linear(width, 7)
            self.head.weight = self.embed.weight

    with tempfile.TemporaryDirectory() as folder:
        Tied(3).save_pretrained(folder)
        return Tied.from_pretrained(folder).state_dict()


def accelerate():
    from accelerate import Accelerator

    accelerator, model = Accelerator(cpu=True), torch.nn.Linear(3, 1)
    data = torch.utils.data.DataLoader(torch.randn(12, 3), batch_size=4, shuffle=True)
    model, optimizer, data = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 0.1), data)
    for batch in data:
        optimizer.zero_grad()
        accelerator.backward(model(batch).square().mean())
        accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return accelerator.unwrap_model(model).state_dict()


TASKS = [einops, safetensors, huggingface_hub, torchvision, accelerate, resnet18, minilm, distilgpt2]


def main(folder, *names):
    for task in TASKS:
        if task.__name__ in names or not names:
            torch.manual_seed(0)
            try:
                found = {key: item.detach().numpy() if torch.is_tensor(item) else item for key, item in task().items()}
                np.savez(Path(folder, task.__name__), **found)
            except Exception:
                traceback.print_exc()  # The comparison reports the missing file, and the other tasks still run.


if __name__ == "__main__":
    main(*sys.argv[1:])
