"""
record[call=torch.neg,width=2]
record[call=torch.neg,width=4]
"""

import types

import torch
from triton.testing import do_bench

widths = iter([2, 4])
row = types.SimpleNamespace(earlier_time=0.5)
while width := next(widths, 0):
    x = torch.ones(width)
    row.earlier_time = do_bench(lambda: torch.neg(x))
