"""Has the shape of TorchBench's package, and tiny models."""

import torch
from torch import nn


class Tiny:
    """Its outputs have a row for each input, and say which test and mode they came from."""

    ALLOW_CUSTOMIZE_BSIZE = True

    def __init__(self, test, device, batch_size, extra_args):
        if batch_size and not self.ALLOW_CUSTOMIZE_BSIZE:
            raise NotImplementedError("the batch is fixed")
        self.batch_size = batch_size or 3
        self.model = TwoHeads(width={"train": 5, "eval": 6}[test]).to(device)
        torch.backends.cudnn.benchmark = True

    def get_module(self):
        return self.model, (torch.randn(self.batch_size, 8),)


class TwoHeads(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.first, self.second = nn.BatchNorm1d(8), nn.Linear(8, width), nn.Linear(8, 2)

    def forward(self, x):
        assert not torch.backends.cudnn.benchmark
        x = self.norm(x).relu()
        return self.first(x), self.second(x)
