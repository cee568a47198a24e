import pytest
from pytest import approx

from tracker.units import format_change, format_value, parse_unit


@pytest.mark.parametrize(
    ("spellings", "value", "unit", "better"),
    [
        (["ms", "MS", "msec", "Milliseconds", "ms/iter"], 1e-3, "s", "lower"),
        (["us", "µs", "μs", "usecs"], 1e-6, "s", "lower"),
        (["ns", "ns/op", "ns per iteration"], 1e-9, "s", "lower"),
        (["MB", "mb", "Megabytes"], 1e6, "B", "lower"),
        (["MiB", "mebibytes"], 2**20, "B", "lower"),
        (["TFLOP/s", "TFLOPS", "tflops", "TFLOPs/s"], 1, "TFLOP/s", "higher"),
        (["GFLOP/s", "gflops"], 1e-3, "TFLOP/s", "higher"),
        (["GB/s", "gbps", "GBps", "GB / sec", "MB/ms"], 1, "GB/s", "higher"),
        (["GiB/s"], 2**30 / 1e9, "GB/s", "higher"),
        (["Gbps", "Gb/s", "Gbit/s"], 1, "Gbit/s", "higher"),
        (["ops/ms", "kops/sec"], 1000, "ops/s", "higher"),
        (["tokens_per_second"], 1, "tokens/s", "higher"),
        (["cycles"], 1, "cycles", "lower"),
    ],
)
def test_spellings_of_a_unit_agree(spellings, value, unit, better):
    for parsed in map(parse_unit, spellings):
        assert (parsed.convert(1), parsed.name, parsed.better) == (approx(value, abs=0), unit, better)


@pytest.mark.parametrize("text", ["", "%", "widgets", "ms/s", "m", "x", "ops"])
def test_a_unit_that_says_nothing(text):
    assert parse_unit(text) is None


def test_figures_are_written_in_a_fitting_unit():
    assert (format_value(1.2345e-5, "s"), format_value(3 * 2**20, "B")) == ("12.35 µs", "3 MiB")


def test_rounding_makes_no_negative_zero_and_no_thousand_of_a_small_unit():
    assert format_change(-0.0001) == "+0.0%"
    assert format_value(999.96e-6, "s") == "1 ms"
