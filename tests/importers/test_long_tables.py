import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tracker.importers.parsing.input_file import FileError

ROLES = {"columns": {"case": "op", "value": "y", "unit": "u"}, "parameters": ["about"], "commit": "a"}


def table(*rows, header=("op", "about", "y", "u")):
    out = io.StringIO()
    csv.writer(out).writerows([header, *rows])
    return out.getvalue().encode()


def options_in(roles):
    pairs = [role.split("=") for role in roles.split(",")]
    return {
        "columns": {role: heading for role, heading in pairs if role != "param"},
        "parameters": [heading for role, heading in pairs if role == "param"],
    }


def test_a_folder_for_each_commit_imports_with_one_command(subject):
    header = ("op", "provider", "about", "what", "u", "y", "gpu", "at")
    commits = [subject.commit(f"Change {n}") for n in range(12)]
    for n, commit in enumerate(commits):
        about, at = json.dumps({"n": 8, "causal": True, "run_id": n}), f"2026-01-{n + 1:02}"
        rows = [
            ("norm", "mine", about, "speed", "ms", (1 if n < 6 else 2.6) + n % 3 / 1000, "NVIDIA H200", at)
        ]
        rows += [("norm", "mine", about, "memory", "MB", 5, "NVIDIA H200", at)]
        subject.write(f"pages/{commit[:7]}{'-v1.0' * (n == 3)}/all.csv", table(*rows, header=header).decode())
    subject.write("pages/script.js", "const rows = [1, 2];\nshow(rows, 3);\n")
    subject.write("pages/authors.csv", "name,commits\nA,3\n")
    roles = [
        "case=op",
        "param=provider",
        "param=about",
        "metric=what",
        "unit=u",
        "value=y",
        "target=gpu",
        "timestamp=at",
    ]
    words = [word for role in roles for word in ("--column", role)]
    assert len(subject.json("import", "pages", *words)["imports"]) == 12
    (change,) = subject.json("changes", "--target", "h200")["changes"]
    assert (change["case"], change["commit"]) == ("norm[causal=True,n=8,provider=mine]", commits[6])
    assert change["change"] == approx(1.6, abs=0.01)
    assert subject.tracker("import", "pages", *words).stdout.count("already imported") == 12


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["op"], "ROLE=HEADING"),
        (["vaule=y"], "Did you mean 'value'?"),
        (["value=y", "value=u"], "given twice"),
        (["case=op", "value=yy"], "no such column. Did you mean 'y'?"),
    ],
)
def test_a_wrong_option_is_named(subject, words, message):
    subject.write("r.csv", "op,y,u\nk,1,s\n")
    options = [word for role in words for word in ("--column", role)]
    assert message in subject.tracker("import", "r.csv", "--commit", "a", *options, code=2).stderr


BY_N = {"k[n=8]": 1.5, "k[n=16]": 2.5}


@pytest.mark.parametrize(
    ("text", "options", "roles", "expected"),
    [
        (
            "kernel,n,unit,mean\nk,8,s,1.5\nk,16,ms,2500\n",
            {"commit": "a"},
            "case=kernel,param=n,value=mean",
            BY_N,
        ),
        ("commit,kernel,n,time_s\na,k,8,1.5\na,k,16,2.5\n", {}, "case=kernel,param=n,value=time_s", BY_N),
        ("commit,kernel,n,y\na,k,8,1.5\na,k,16,2.5\n", {"units": {"": "s"}}, "param=n", BY_N),
        (
            "commit,kernel,degree,y\na,k,7,1.5\na,k,13,2.5\nb,k,7,1.5\nb,k,13,2.5\n",
            {"units": {"": "s"}},
            "param=degree",
            {"k[degree=7]": 1.5, "k[degree=13]": 2.5},
        ),
        (
            "commit,Op,Batch Size,value,unit\na,k,3,1.5,s\n",
            {},
            "case=Op,param=Batch Size",
            {"k[Batch Size=3]": 1.5},
        ),
        (
            "commit,dropout,a (s),b (s)\nc,0.1,1,2\nc,0.5,3,4\n",
            {},
            "param=dropout",
            {"a[dropout=0.1]": 1, "b[dropout=0.1]": 2, "a[dropout=0.5]": 3, "b[dropout=0.5]": 4},
        ),
        (
            "date,backend,k (s)\n2026-01-01,x,1\n2026-01-02,y,2\n2026-01-03,x,1\n",
            {},
            "param=backend",
            {"k[backend=x]": 1, "k[backend=y]": 2},
        ),
        (
            "N,provider,s\n8,mine,1.5\n8,torch,2.5\n",
            {"commit": "a"},
            "param=N,param=provider",
            {"s[N=8,provider=mine]": 1.5, "s[N=8,provider=torch]": 2.5},
        ),
        ("commit,n,y,unit\na,8,1.5,s\na,16,2.5,s\n", {"name": "k"}, "param=n,value=y", BY_N),
    ],
)
def test_a_long_table_is_refused_until_its_columns_have_roles(read, text, options, roles, expected):
    headings = text.partition("\n")[0].replace(",", ", ")
    assert f"Its columns are {headings}. " in read.refusal(text, **options)
    assert read.values(text, **options, **options_in(roles)) == expected


@pytest.mark.parametrize(
    ("heading", "one", "other"),
    [("ratio", 0.25, 0.5), ("bytes", 1024, 4096), ("nnz", 12345, 67891), ("label", "cold", "warm")],
)
def test_a_column_that_may_be_a_setting_is_asked_about(read, heading, one, other):
    text = f"commit,case,value,unit,{heading}\na,k,1,s,{one}\na,k,2,s,{other}\n"
    assert f"--column param={heading}; if not, --better {heading}=unknown" in read.refusal(text)
    assert read.values(text, parameters=[heading]) == {f"k[{heading}={one}]": 1, f"k[{heading}={other}]": 2}
    assert read.values(text, better={heading: "unknown"}) == {"k": 1.5}
    text = f"commit,case,value,unit,{heading},run\na,k,1,s,{one},1\na,k,2,s,{other},2\n"
    assert read.values(text) == {"k": 1.5}


@pytest.mark.parametrize("cell", ["<0.001", "~5", "1.5 ± 0.1", "about 1.5", "tbd"])
@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("commit,op,y (ms)", options_in("case=op,value=y")),
        ("commit,kernel,y (ms)", {}),
        ("op,dtype,y (ms)", {}),
    ],
)
def test_a_first_row_is_never_taken_for_the_header(read, header, options, cell):
    assert read.refusal(f"{header}\na,k,{cell}\nb,j,1.5\n", **options).startswith(f"line 2: '{cell}'")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("commit,softmax,gemm\na,1200,5300\na,1210,5310\n", {"units": {"": "ns"}}),
        ("commit,rope,gemm\na,12,53\na,13,54\nb,12,54\nb,13,53\n", {"units": {"": "ms"}}),
        ("commit,name,mean,unit\na,k,1.5,ms\na,j,2.5,ms\n", {"units": {"": "ms"}}),
        ("date,size,k (s)\n2026-01-01,1001,1\n2026-01-02,1003,1\n", {"better": {"": "lower"}}),
        ("commit,size,k (s)\na,1024,1\na,2048,1\n", {"units": {"size": "B"}}),
    ],
)
def test_a_wide_table_is_not_taken_for_a_long_one(read, text, options):
    assert len({attempt.case for attempt in read.attempts(text, **options)}) == 2


def test_json_is_spelt_as_a_suites_parameters_are(read):
    about = '{"shape": [2, 4], "opts": {"eps": 1e-06, "bias": null}, "torch_version": "2.6", "seed": 7}'
    (attempt,) = read.attempts(table(("k", about, 1, "s")), **ROLES)
    assert (attempt.case, attempt.environment) == (
        "k[opts.bias=None,opts.eps=1e-06,shape=(2,4)]",
        {"torch": "2.6"},
    )


def test_a_key_in_the_json_does_not_hide_a_column(read):
    rows = table(("k", '{"mode": "a"}', "b", 1, "s"), header=("op", "about", "mode", "y", "u"))
    assert list(read(rows, **ROLES | {"parameters": ["about", "mode"]})) == ["k[about.mode=a,mode=b]"]


@pytest.mark.parametrize("row", ["k,3000.0,1.5,s", 'k,"3,000",1.5,s', "k;3.000;1,5;s", "k;3 000;1,5;s"])
def test_a_parameter_outlasts_a_spreadsheet(read, row):
    assert read.values(f"OP,ABOUT,Y,U\n{row}\n".replace(",", row[1], 3), **ROLES) == {"k[about=3000]": 1.5}


def test_broken_json_names_its_line(read):
    refusal = read.refusal(table(("k", "{}", 1, "s"), ("k", "{'n': 1}", 1, "s")), **ROLES)
    assert refusal.startswith("line 3: the cell {'n': 1} in the column 'about' is not valid JSON")


def test_a_failure_or_a_gap_never_becomes_a_number(read):
    cells = {"oom": "CUDA OOM", "nan": "nan", "zero": "0", "none": "", "sum": "2 ms"}
    rows = table(*((case, "", cell, "s") for case, cell in cells.items()), ("Total", "", 2, ""))
    assert list(read.values(rows, **ROLES).values()) == [
        "out_of_memory",
        "failed",
        "failed",
        "missing",
        0.002,
    ]
    rows = table(("k", "", 1, "s", "crashed"), header=("op", "about", "y", "u", "status"))
    assert read.values(rows, **ROLES) == {"k": "crashed"}


def test_a_column_that_was_left_out_still_tells_rows_apart(store):
    store(
        {"r.csv": "op,impl,y\nk,mine,1\nk,torch,2\n"}, columns={"case": "op", "value": "y"}, units={"": "s"}
    )
    assert store.cases() == {"k[impl=mine]": [1], "k[impl=torch]": [2]}


def test_an_appended_metric_is_added_once(store):
    rows = ["op,metric,y,u", "k,time,1,s", "k,memory,2,B"]
    for count in (2, 3, 3):
        store({"r.csv": "\n".join(rows[:count])}, columns=ROLES["columns"])
    assert store.cases() == {"k": [1, 2]}


@pytest.mark.parametrize(
    ("folder", "commit"),
    [
        ("ab12cd3", "ab12cd3"),
        ("2026-01-01_ab12cd3/gpu", "ab12cd3"),
        ("1234567-v1.0", "1234567"),
        ("v0.6.3", "v0.6.3"),
    ],
)
def test_the_commit_from_a_folders_name(store, folder, commit):
    store(
        {
            f"{folder}/r.csv": "case,value,unit\nk,1,s\n",
            f"{folder}/own.csv": "commit,case,value,unit\nc,j,2,s\n",
        },
        "",
    )
    assert (store.cases(commit), store.cases("c")) == ({"k": [1]}, {"j": [2]})


def test_with_no_commit_a_run_is_labelled_by_its_time(read):
    header, options = ("op", "y", "u", "timestamp"), {"columns": ROLES["columns"]}
    rows = [("k", 1, "s", "2026-01-01 10:00"), ("j", 1, "s", "2026-01-01 10:05")]
    assert {a.commit for a in read.attempts(table(*rows, header=header), **options)} == {
        "2026-01-01T10:00:00Z"
    }
    rows.append(("k", 1, "s", "2026-01-02 10:00"))
    assert len({a.commit for a in read.attempts(table(*rows, header=header), **options)}) == 3


@given(
    st.dictionaries(st.text("mnkMN", min_size=1, max_size=2), st.integers(0, 2**20), min_size=1), st.randoms()
)
def test_a_name_does_not_depend_on_the_order_of_keys(read, parameters, noise):
    shuffled = dict(noise.sample(list(parameters.items()), len(parameters)))
    expected = f"k[{','.join(f'{key}={value}' for key, value in sorted(parameters.items()))}]"
    assert list(read(table(("k", json.dumps(shuffled), 1, "s")), **ROLES)) == [expected]


@given(
    st.sampled_from(["op,about,y,u\n", "commit,op,n,y,unit\n", "date,y,y\n"]),
    st.text('a18s.,"{}:\n ', max_size=40),
    st.booleans(),
)
def test_any_table_is_read_or_refused(read, header, rows, named):
    try:
        attempts = read.attempts((header + rows).encode(), **(ROLES if named else {}))
    except FileError as error:
        assert str(error)
    else:
        assert all(attempt.case for attempt in attempts)
