"""A model that its owner compiles block by block, so that equal blocks share one compile."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


def blocks():
    model = nn.Sequential(nn.Embedding(100, 32), *(Block(32) for _ in range(4)), nn.Linear(32, 100))
    for block in model[1:-1]:
        block.compile(fullgraph=True)
    return model, (torch.randint(100, (2, 16)),)
