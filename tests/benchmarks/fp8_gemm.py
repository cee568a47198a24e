"""Our Triton FP8 GEMM's speed over `torch._scaled_mm`'s, from the results of one run.

    tracker run -k fp8_gemm_rowwise --json | python tests/benchmarks/fp8_gemm.py

`tracker show --json` serves too, and so does a file named as the argument. Exits 1 under the goal.
"""

import fileinput
import json
import sys
from statistics import geometric_mean

GOAL = 0.95
WEIGHTS = [(4096, 4096), (8192, 2048), (13312, 6656)]
SHAPES = [(m, n, k) for m in (512, 2048, 4096, 16384) for n, k in WEIGHTS]
LIBRARY = "fp8_gemm_rowwise_scaled_mm[k={k},m={m},n={n}]"
OURS = "fp8_gemm_rowwise_persistent_tma[k={k},m={m},n={n},warp_specialization=False]"


def seconds(results, case):
    found = [result for result in results if result["case"] == case and result["outcome"] == "passed"]
    if len(found) != 1:
        sys.exit(f"need one passed result of {case}, and found {len(found)}")
    return found[0]["metrics"]["time"]["value"]


def main():
    with fileinput.input() as lines:
        results = json.loads("".join(lines))["results"]
    print("| M | N | K | `_scaled_mm`, µs | Triton, µs | Triton, TFLOP/s | Speed ratio |")
    print("|--:" * 7 + "|")
    ratios = []
    for m, n, k in SHAPES:
        library, ours = (seconds(results, case.format(m=m, n=n, k=k)) for case in (LIBRARY, OURS))
        ratios.append(library / ours)
        figures = (
            f"{library * 1e6:.1f} | {ours * 1e6:.1f} | {2e-12 * m * n * k / ours:,.0f} | {ratios[-1]:.3f}"
        )
        print(f"| {m} | {n} | {k} | {figures} |")
    print(f"\nGeometric mean: {geometric_mean(ratios):.3f} (goal: {GOAL})")
    return int(geometric_mean(ratios) < GOAL)


if __name__ == "__main__":
    sys.exit(main())
