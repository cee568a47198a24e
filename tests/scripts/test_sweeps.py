"""A table's `args`, `env` and `timeout`, and what is said of a script that gives no case."""

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracker.config import parse_config
from tracker.errors import InputError
from tracker.harness.process.messages import GoOn, Phase, ScriptSettings
from tracker.model.work import CheckoutSpec, Environment, ScriptSpec
from tracker.node.case_files import files_to_list, find_case_files, with_the_args_of
from tracker.node.worker_call import WorkerCall

CONFIG = """
    processes = 1
    max_processes = 4
    retries = 0
    [metrics.time]
    threshold = 0.9
    [scripts.swept]
    files = ["bench/run.py"]
    args = [[], ["--op", "add"], ["--op", "mul"]]
    env = { OMP_NUM_THREADS = "3", TUNING = "quick", API_TOKEN = "a-long-secret" }
    [scripts.plain]
    files = ["bench/plain.py"]
"""
FILES = {
    "bench/run.py": """
        import os, sys
        from triton.testing import do_bench

        print(*sys.argv[1:] or ["none"], file=open(os.environ["NOTES"], "a"))
        # Libraries read some variables only as they are loaded.
        assert b"TUNING=quick" in open("/proc/self/environ", "rb").read()

        def measure(args, tuning):
            do_bench(int)

        measure(2, os.environ["TUNING"])
    """,
    "bench/plain.py": "import os, triton\nassert 'TUNING' not in os.environ\ntriton.testing.do_bench(int)",
}
SWEPT = [f"run.measure[{params},tuning=quick]" for params in ("args=2", "args=--op add,own_args=2")]


@pytest.fixture(scope="module")
def library(make_library):
    return make_library(CONFIG, FILES)


def started(library):
    notes = library.root.parent / "notes"
    lines = notes.read_text().splitlines()
    notes.write_text("")
    return set(lines)


def test_each_list_of_args_has_its_cases_and_only_its_table_has_the_variables(library):
    results = library.json("run")["results"]
    assert {result["case"] for result in results if result["outcome"] == "passed"} == {
        *SWEPT,
        SWEPT[1].replace("add", "mul"),
        "plain[call=int]",
    }
    assert started(library) == {"none", "--op add", "--op mul"}


def test_debug_runs_the_one_list_with_its_variables(library):
    (library.root.parent / "notes").write_text("")
    assert f"{SWEPT[1]} on " in library.tracker("debug", SWEPT[1]).stdout
    assert started(library) == {"--op add"}


def spec_of(sweep, **settings):
    table = ScriptSpec("all", ("bench/run.py",), (), (), (), tuple(map(tuple, sweep)), **settings)
    return CheckoutSpec(
        key="",
        suites=(),
        scripts=(table,),
        pythonpath=(),
        environment=Environment(),
        build=None,
        build_timeout=1,
    )


WORDS = st.text("ab ,[]=-", max_size=4) | st.just("a" * 90)
SWEEPS = st.lists(
    st.lists(WORDS.filter(lambda word: not word.startswith("--")), max_size=3),
    min_size=1,
    max_size=5,
    unique_by=tuple,
)


@given(SWEEPS)
def test_a_list_has_a_name_of_its_own_whatever_the_others_and_that_name_chooses_it(library, sweep):
    files = list(find_case_files(spec_of(sweep), library.root).values())
    assert len({file.script.sweep_label for file in files}) == len(sweep)
    for args, file in zip(sweep, files, strict=True):
        assert list(find_case_files(spec_of([args]), library.root).values()) == [file]
        if args:
            case = f"run[args={file.script.sweep_label},n=1]"
            assert with_the_args_of(case, files) == [file]
            assert [own for own in files_to_list(files, [case]) if own.script.args] == [file]


@pytest.mark.parametrize("setting", [{"env": (("A", "1"),)}, {"runner": "pytest"}, {"timeout": 5}])
def test_each_setting_is_in_the_text_by_which_footprints_go_stale(setting):
    assert ascii(spec_of([], **setting)) != ascii(spec_of([]))


class Process:
    """As much of one as the time limits need."""

    def __init__(self, timeout):
        self.script, self.channel = ScriptSettings("run", [], [], timeout=timeout), self

    def begin_log(self):
        pass

    def send(self, message):
        pass


@pytest.mark.parametrize(
    ("timeout", "limits"), [(None, [600, 120, 120, 120]), (1800, [1800, 120, 1800, 120])]
)
def test_timeout_covers_the_set_up_and_the_first_call_but_not_the_timing(timeout, limits):
    call = WorkerCall(Process(timeout), 120)
    call.send(GoOn())
    left = [call._left]
    for phase in ("setup", "first_call", "check"):
        call.receive(Phase(phase))
        left.append(call._left)
    assert left == pytest.approx(limits, abs=30)


def test_a_script_that_gives_no_case_is_named_with_the_cause_and_the_end_of_its_log(make_library):
    config = """
        scripts.slow = { files = ["slow.py"], timeout = 3 }
        scripts.quiet = { files = ["quiet.py", "test_it.py"], env = { API_TOKEN = "a-long-secret" } }
    """
    files = {
        "slow.py": "import time\nprint('tuning')\ntime.sleep(600)",
        "quiet.py": "import os\nprint('Failed to benchmark: no such op, with', os.environ['API_TOKEN'])",
        "test_it.py": "def test_it(): pass",
    }
    library = make_library(config, files)
    said = library.tracker("run", code=2).stderr
    assert "slow.py failed: its set-up did not end within 3 s" in said and "`timeout`" in said
    assert (
        "quiet.py failed: it times nothing" in said and "| Failed to benchmark: no such op, with ***" in said
    )
    assert 'runner = "pytest"' in said
    compared = library.tracker("compare", "main", "-k", "quiet.", code=3).stdout
    assert "quiet.py gave no case. Its output says: Failed to benchmark: no such op, with ***" in compared


@pytest.mark.parametrize(
    ("setting", "says"),
    {
        'runner = "nose"': 'must be "python" or "pytest", not \'nose\'',
        'args = ["a", ["b"]]': "mixes words and lists",
        'args = [["a"], ["a"]]': "has ['a'] twice",
        "args = [[1]]": "must be text in quotes",
        "args = [1]": "must be text in quotes",
        "timeout = 0": "must be between 1 and",
        "env = { A = 1 }": "'scripts.a.env.A' must be text in quotes",
    }.items(),
)
def test_a_mistake_in_the_settings_is_named(setting, says):
    with pytest.raises(InputError) as raised:
        parse_config(textwrap.dedent(f'[scripts.a]\nfiles = ["a.py"]\n{setting}').encode(), "tracker.toml")
    assert says in str(raised.value)
