"""The half of test_fp8_numerics.py that runs in a process with TRITON_INTERPRET=1."""

import torch
from bundled_kernels.fp8_problem import Fp8Gemm


def error(result, reference):
    return float((result.float() - reference).norm() / reference.norm())


def interpreted_error(arch, kernel, tile, m, n, k):
    from bundled_kernels import fp8_kernels
    from bundled_kernels.fp8_launch import launch, tuner_for

    fp8_kernels._prefetch = lambda *_: None  # assembly, which the interpreter lacks; it yields no value
    torch.use_deterministic_algorithms(True)  # fills new tensors with NaN, so an unwritten tile shows
    torch.manual_seed(0)
    problem = Fp8Gemm.random(torch.device("cpu"), m, n, k, arch)
    product, _ = launch(problem, kernel, tuner_for(arch, kernel, tile), processors=3)
    return error(product, problem.reference())
