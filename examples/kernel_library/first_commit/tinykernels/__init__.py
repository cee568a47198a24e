"""Small Triton kernels for contiguous matrices."""

from tinykernels.axpy import axpy
from tinykernels.bias_gelu import bias_gelu
from tinykernels.equilibrium import equilibrium
from tinykernels.matmul import matmul
from tinykernels.rms_norm import rms_norm
from tinykernels.softmax import softmax

__all__ = ["axpy", "bias_gelu", "equilibrium", "matmul", "rms_norm", "softmax"]
__version__ = "0.1.0"
