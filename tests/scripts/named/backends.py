"""
backends.experiment[backend=eager,call=forward,shape=(2,4)]
backends.experiment[backend=eager,call=out.backward,shape=(2,4)]
"""

import dataclasses

import torch
from triton.testing import do_bench


@dataclasses.dataclass
class Config:
    shape: tuple
    backends: list


def measure(function, *args):
    return do_bench(lambda: function(*args))


def time_backend(config, x, backend):
    forward = getattr(torch, {"eager": "neg", "fused": "negative"}[backend])
    measure(forward, x)
    out = x + 1
    measure(out.backward, torch.ones(config.shape))


def experiment(config):
    x = torch.ones(config.shape, requires_grad=True)
    for backend in config.backends:
        time_backend(config, x, backend)


backends = ["eager"]
backends.append("fused")  # later
experiment(Config((2, 4), backends))
experiment(Config((8, 4), backends))  # later
