"""bench-loader --step-seconds 0.5 --exec -- python torch_loader_example.py"""

import json

import torch
from torch.utils.data import DataLoader, TensorDataset

dataset = TensorDataset(torch.randint(50257, (4096, 1024)))  # Put your own data set here.
for (ids,) in DataLoader(dataset, batch_size=32, shuffle=True):
    print(json.dumps({"samples": len(ids), "tokens": ids.numel()}), flush=True)
