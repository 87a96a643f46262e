"""A script as people write them. Each word on its command line makes it do something more."""

import os
import signal
import subprocess
import sys
import time

import torch
from torch import distributed, nn
from torch._inductor import decomposition
from torch.utils.checkpoint import checkpoint

words = set(sys.argv[1:])
if "child" in words:
    sys.exit(subprocess.call([sys.executable, __file__, *words - {"child"}]))
if "ranks" in words:
    distributed.init_process_group("gloo")
if "late_fault" in words or ("fault" in words and os.environ.get("RANK") != "0"):
    operator = torch.ops.aten.gelu_backward.default
    right = decomposition.decompositions[operator]
    least = 50 if "late_fault" in words else -1
    decomposition.decompositions[operator] = lambda given, x, **rest: (
        right(given, x, **rest) * torch.where(x.abs() > least, 1.005, 1)
    )


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm = nn.Linear(8, 32), nn.BatchNorm1d(8)

    def forward(self, x):
        return nn.functional.dropout(nn.functional.gelu(self.up(self.norm(x)) * x[0, 0]), 0.2)


torch.manual_seed(0)
net = Net()
net.up.weight.register_hook(lambda gradient: print("hook", float(gradient.sum()).hex()))
model = torch.compile(nn.parallel.DistributedDataParallel(net) if "ranks" in words else net)
optimizer = torch.optim.SGD(net.parameters(), 0.01)
for step in range(20):
    x = torch.randn(16, 8)
    x[0, 0] = 100 if step > 9 else 1
    with torch.autocast("cpu", torch.bfloat16):
        loss = checkpoint(model, x, use_reentrant=False).float().tanh().mean()
    loss.backward(retain_graph=True)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(step, float(loss.detach()).hex(), float(net.norm.running_var.sum()).hex(), flush=True)
    if step == 2 and "kill" in words:
        os.kill(os.getpid(), signal.SIGKILL)
    if step == 2 and "wait" in words:
        print("waiting", flush=True)
        time.sleep(600)
