"""The CSVs of other tools."""

import pytest
from pytest import approx


def test_wide_csv(read):
    attempts = read.attempts("""
        Kernel timings
        date,commit,branch,softmax (ms),gemm TFLOP/s,note
        2024-01-01,a,main,1.5,600,first
        2024-01-02,b,topic,OOM,,second
        Average,,,1.5,600,
    """)
    assert [(a.commit, a.case, a.outcome, [m.value for m in a.measurements]) for a in attempts] == [
        ("a", "softmax", "passed", [0.0015]),
        ("a", "gemm TFLOP/s", "passed", [600]),
        ("b", "softmax", "out_of_memory", []),
        ("b", "gemm TFLOP/s", "missing", []),
    ]
    assert read.file.commits["b"].branch == "topic"


def test_wide_csv_with_rows_of_groups_and_units(read):
    assert read.values(",Kernels,\ncommit,a,b\n,ms,us\nc1,1,2\n") == {"a": 1e-3, "b": 2e-6}


def test_wide_csv_with_a_row_for_each_case(read):
    (result,) = read("commit,kernel,latency_ms,tflops\nc1,sum,2,300\n").values()
    assert result.case == "sum"
    assert {name: found.value for name, found in result.metrics.items()} == {"latency": 0.002, "tflops": 300}


def test_an_error_row_is_no_timing(read):
    rows = "commit,kernel,ms,status\nc,a,0,ok\nc,b,0.001,crashed\nc,c,2,ok\n"
    assert read.values(rows) == {"a": "failed", "b": "crashed", "c": 0.002}
    assert read.values("commit,case,value,unit,status\nc,a,0,ms,error\n") == {"a": "failed"}


def test_a_column_named_time_may_hold_durations(read):
    assert read.values("commit,time\nc1,12.5\n", units={"": "ms"}) == {"time": 0.0125}


def test_wide_csv_asks_for_what_it_cannot_know(read):
    assert "--unit" in read.refusal("commit,score\nc1,5\n")
    assert read("commit,score\nc1,5\n", better={"": "higher"})["score"].metrics["value"].better == "higher"


TRITONBENCH = """
    (M, N);hw_roofline;aten-latency;aten-tflops;my-tma-latency;my-tma-tflops;my-tma-accuracy
    (64, 128);989;0.5;10.0;0.25;0;1.0
    (1024, 128);989;2.0;40.0;CUDA OOM;;
    (2048, 128);989;4.0;40.0;1.0;160.0;0.0
    hashes;;ab12;;cd34;;
    average;989;2.1;30.0;0.6;80.0;0.5
"""


def test_tritonbench_csv(read):
    assert read.values(TRITONBENCH, "op_fp8_gemm_a_b3x9_z.csv") == {
        "fp8_gemm[backend=aten,x=(64, 128)]": 0.0005,
        "fp8_gemm[backend=my-tma,x=(64, 128)]": 0.00025,
        "fp8_gemm[backend=aten,x=(1024, 128)]": 0.002,
        "fp8_gemm[backend=my-tma,x=(1024, 128)]": "out_of_memory",
        "fp8_gemm[backend=aten,x=(2048, 128)]": 0.004,
        "fp8_gemm[backend=my-tma,x=(2048, 128)]": "wrong_result",
    }


def test_tritonbench_error_under_an_operators_own_metric(read):
    values = read.values("x_val;a-occupancy;a-latency\n1;0.5;2\n2;Kernel errored;\n", "op_k_12345678.csv")
    assert values == {"k[backend=a,x=1]": 0.5, "k[backend=a,x=2]": "failed"}


def test_a_spoilt_figure_does_not_make_its_row_the_header(read):
    assert list(read.values("x;a-latency\nsmall;about 1.5\nlarge;2\n").values()) == ["failed", 0.002]


def test_an_error_about_support_is_no_skip(read):
    rows = "x;a-latency\n1;RuntimeError: fp8 is not supported\n2;not supported\n"
    assert list(read.values(rows).values()) == ["failed", "skipped"]


def test_inductor(read):
    results = read(
        """
        dev,name,batch_size,speedup,abs_latency,compilation_latency,graph_breaks
        cuda,bert,16,1.5,20.0,30.0,2
        cuda,dlrm,0,0.0000
        cuda,t5,8,OOM
        """,
        "inductor_no_cudagraphs_huggingface_amp_training_cuda_performance.csv",
    )
    bert, dlrm, t5 = results.values()
    assert bert.case == "bert[compiler=inductor_no_cudagraphs,device=cuda,dtype=amp,mode=training]"
    assert {name: m.value for name, m in bert.metrics.items()} == {
        "speedup": 1.5,
        "time": 0.02,
        "compile_time": 30,
    }
    assert (dlrm.outcome, dlrm.metrics, t5.outcome) == ("failed", {}, "out_of_memory")


def test_inductor_accuracy(read):
    words = ["pass", "fail_accuracy", "pass_due_to_skip", "eager_fail_to_run", "infra_error"]
    rows = "dev,name,batch_size,accuracy\n" + "".join(f"cuda,m{n},4,{word}\n" for n, word in enumerate(words))
    assert list(read.values(rows).values()) == ["passed", "wrong_result", "skipped", "failed", "infra"]


@pytest.mark.parametrize(
    ("headings", "options"),
    [
        ("cuBLAS,Triton", {"units": {"": "TFLOPS"}}),
        ("cuBLAS (TFLOPS),Triton (TFLOPS)", {}),
        ("cuBLAS (Throughput (TFLOP/s)),Triton (Throughput (TFLOP/s))", {}),
        ("cuBLAS (),Triton ()", {"units": {"": "TFLOPS"}}),
    ],
)
def test_perf_report(read, headings, options):
    rows = (
        f"M,N,causal,{headings}\n256.000000,64.000000,True,4.5,4.25\n512.000000,64.000000,False,,0.000000\n"
    )
    assert read.values(rows, "matmul.csv", **options) == {
        "matmul[M=256,N=64,causal=True,provider=cuBLAS]": approx(4.5),
        "matmul[M=256,N=64,causal=True,provider=Triton]": approx(4.25),
        "matmul[M=512,N=64,causal=False,provider=cuBLAS]": "missing",
        "matmul[M=512,N=64,causal=False,provider=Triton]": "failed",
    }


def test_perf_report_with_columns_moved_or_added(read):
    expected = {"results[N=8,provider=a]": 2.5}
    assert read.values("a (s),N\n2.5,8\n") == read.values("N,a (s),Remarks\n8,2.5,checked\n") == expected
    assert "inputs must come first" in read.refusal("a,N\n2.5,8\n", units={"": "s"})


def test_perf_report_takes_its_inputs_and_name_from_options(read):
    values = read.values("n,p,Triton\n8,0.1,2.5\n", units={"": "s"}, inputs=2, name="dropout")
    assert values == {"dropout[n=8,p=0.1,provider=Triton]": 2.5}


def test_a_csv_that_would_be_misread_points_to_the_json(read):
    assert "--benchmark_out_format=json" in read.refusal(
        "name,iterations,real_time,cpu_time\nBM,10,1.5,1.4\n"
    )


def test_an_empty_cell_is_missing_once_a_result_is_due(read):
    rows = """
        commit,target,old (s),new (s),fp8 (s)
        a,h100,1,,1
        a,a100,1,,
        b,h100,,1,1
        c,h100,1,,
        c,h100,,1,1
    """
    missing = [(a.commit, a.case) for a in read.attempts(rows) if a.outcome == "missing"]
    assert missing == [("b", "old")]
    assert read.values("commit,k,j,notes\nb,1,,\n", units={"": "s"}) == {"k": 1, "j": "missing"}
    assert read.values("commit,kernel,s\nb,k,1\nb,j,\n") == {"k": 1, "j": "missing"}


@pytest.mark.parametrize(
    "text",
    [
        "commit,k\na,12.5 ms\n",
        "commit,k (s)\na,12.5ms\n",
        "commit;k\na;12,5 ms\n",
        'commit,k\na,"12,500.0 µs"\n',
        "commit,case,value\na,k,12.5 ms\n",
        "N,k\n8,12.5 ms\n",
        "commit,k (ms),k (ms)\na,12.5,12.5\n",
        "commit,k (ms),k (ms)\na,,12.5\n",
        "commit,case,value,unit,Unit\na,k,12.5,ms,ms\n",
        "time,commit,time\n2026-01-01,a,12.5 ms\n",
        "commit,note,k (ms),note\na,one,12.5,two\n",
    ],
)
def test_a_unit_in_a_cell_or_a_repeated_column_is_read(read, text):
    assert list(read.values(text).values()) == [approx(0.0125)]


def test_groups_name_the_columns_that_repeat(read):
    assert read.values(",fwd,,bwd,\ncommit,k (s),j (s),k (s),j (s)\na,1,2,3,4\n") == {
        "fwd k": 1,
        "fwd j": 2,
        "bwd k": 3,
        "bwd j": 4,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("commit,k (ms),k (ms)\na,1,2\n", "two columns are named 'k (ms)', and their cells differ"),
        ("x;a-latency;a-latency\n1;1;2\n", "two columns are named 'a-latency'"),
        ("commit,k (ms)\na,3 GB/s\n", "line 2: '3 GB/s' is not in ms"),
        ("commit,k\na,3 ms\nb,3 MB\n", "line 3: '3 MB' is not in the unit of the cells above"),
        ("commit,k\na,3 ms\nb,3\n", "line 3: 'k' has no unit"),
        ("N,p,a\n8,0.1,1.5\n8,0.5,2.5\n", "--inputs 2"),
    ],
)
def test_what_is_ambiguous_is_refused(read, text, message):
    assert message in read.refusal(text)
