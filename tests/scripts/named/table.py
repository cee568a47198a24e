"""table.bench[B=1,T=8,name=short]
table.bench[B=2,T=64,name=long]
"""

from triton.testing import do_bench

SHAPES = {
    "new": {"B": 3, "T": 16},  # later
    "short": {"B": 1, "T": 8},
    "long": {"B": 2, "T": 64},
}


def bench(shapes):
    valid = dict(shapes)
    for name, shape in valid.items():
        do_bench(lambda: (name, shape))


bench(SHAPES)
