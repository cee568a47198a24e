"""Chooses between Triton and plain PyTorch."""

import os


def uses_triton(tensor):
    return tensor.is_cuda or os.environ.get("TRITON_INTERPRET") == "1"
