"""Trains a small language model on noise, as a script for `watch` to be timed and tried on."""

import argparse

import torch
from torch import nn
from torch.nn import functional

WORDS, LENGTH, WIDTH, HEADS, LAYERS, BATCH = 256, 64, 128, 4, 2, 16


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.mix, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        heads = self.mix(self.first(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + functional.dropout(self.down(functional.gelu(self.up(self.second(x)))), 0.1)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = (Block() for _ in range(LAYERS))
        # Its gradient is added up atomically, so no two runs that trained it would end alike.
        embedding = nn.Embedding(WORDS, WIDTH).requires_grad_(False)
        self.layers = nn.Sequential(embedding, *blocks, nn.Linear(WIDTH, WORDS))

    def forward(self, text):
        return functional.cross_entropy(
            self.layers(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten()
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = torch.compile(Model().to(arguments.device))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(arguments.steps):
        loss = model(torch.randint(WORDS, (BATCH, LENGTH + 1), device=arguments.device))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    print("Last loss:", loss.item().hex())


if __name__ == "__main__":
    main()
