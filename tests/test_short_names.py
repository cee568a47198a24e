import html

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compare.test_report import SIDES, failure, slower
from tracker.compare.report.markdown import comparison_markdown
from tracker.model.comparison import Comparison
from tracker.names.short_names import ShortNames

SHARED = "dtype=bf16,eps=1e-06,hidden_size=4096"
PARAMETERS = ["dtype=torch.bfloat16", "hidden_size=4096", "x=1", "x=2", "shape=(8,1024)", "note=…"]
PARAMETERS += ["config=Config(num_warps=4,stages=2)", "config=Config(num_warps=4,stages=3)"]
parameter_lists = st.lists(st.sampled_from(PARAMETERS), unique=True, max_size=4)


def whole(x):
    return f"norm[{SHARED},x={x}]"


@settings(max_examples=300)
@given(parameter_lists, st.lists(st.tuples(st.sampled_from("ab"), parameter_lists, st.randoms()), max_size=6))
def test_short_names_are_distinct_and_with_the_legend_lose_nothing(common, drawn):
    cases = {}
    for benchmark, others, random in drawn:
        parameters = list(dict.fromkeys(common + others))
        random.shuffle(parameters)
        cases[f"{benchmark}[{','.join(parameters)}]" if parameters else benchmark] = benchmark, parameters
    names = ShortNames(cases)
    shown = {case: names.show(case) for case in cases}
    assert len(set(shown.values())) == len(cases)
    for case, (benchmark, parameters) in cases.items():
        if benchmark not in names.legend():
            assert shown[case] == case
            continue
        siblings = [set(theirs) for other, theirs in cases.values() if other == benchmark]
        shared = set.intersection(*siblings)
        kept = [parameter for parameter in parameters if parameter not in shared]
        assert shown[case] == f"{benchmark}[{','.join(['…', *kept])}]"
        assert all(parameter in names.legend()[benchmark] for parameter in shared)
        assert len(siblings) > 1 and len(shown[case]) < len(case) - 15


@given(st.lists(st.text("a[],=…(" + "x" * 3, max_size=8), max_size=6))
def test_odd_names_stay_distinct(endings):
    cases = {f"norm[{SHARED}{ending}" for ending in endings}
    names = ShortNames(sorted(cases))
    assert len(set(map(names.show, cases))) == len(cases)


def test_a_lone_case_and_a_small_gain_keep_whole_names():
    cases = [whole(1), whole(1), "add[dtype=bf16,n=1]", "add[dtype=bf16,n=2]"]
    names = ShortNames(cases)
    assert list(map(names.show, cases)) == cases and not names.legend()


def test_the_comment_shortens_waived_failures_too():
    found = Comparison(**SIDES, differences=(slower(whole(1)),), compared=1)
    text = comparison_markdown(found, waived=[failure(whole(2))])
    assert "`norm[…,x=1]`" in text and "`norm[…,x=2]`" in text and text.count(SHARED) == 1


def test_people_read_short_names_and_programs_whole_ones(subject):
    rows = ["commit,case,metric,value,unit"]
    for commit, slowest in (("old", 1.0), ("new", 3.0)):
        for x, time in ((1, 1.0), (2, slowest)):
            rows += [f'{commit},"{whole(x)}",time,{time + repeat / 1000},ms' for repeat in range(5)]
    subject.write("results.csv", "\n".join(rows))
    subject.tracker("import", "results.csv", "--target", "h100")
    compare = ("compare", "old", "new", "--stored")
    texts = [
        subject.tracker("show", "new").stdout,
        subject.tracker(*compare, "--html", "page.html", code=1).stdout,
        subject.tracker(*compare, "--markdown", code=1).stdout,
        html.unescape((subject.root / "page.html").read_text()),
    ]
    for text in texts:
        assert "norm[…,x=2]" in text
        assert f"stands for {SHARED}" in text or f"`norm`: `{SHARED}`" in text
    assert whole(2) in subject.tracker(*compare, "-k", whole(2), code=1).stdout.partition("Reproduce:")[2]
    assert {entry["case"] for entry in subject.json(*compare, code=1)["cases"]} == {whole(1), whole(2)}
    assert subject.json("show", "new")["results"][0]["case"] == whole(1)
