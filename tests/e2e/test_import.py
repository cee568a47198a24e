import csv
import io

JUNIT = '<testsuite><testcase classname="A" name="t"><flakyFailure message="reset"/></testcase></testsuite>'


def test_import_show_export_and_forget(subject):
    commit = subject.commit()
    subject.write("results/times.csv", "case,value,unit\nsoftmax,990,ns\n")
    subject.write("results/tests/report.xml", JUNIT)
    subject.write("results/package.json", '{"private": true}')

    assert "--commit" in subject.tracker("import", "results", code=2).stderr
    report, times = subject.json("import", "results", "--commit", "HEAD", "--target", "h100")["imports"]
    assert (report["format"], times["format"]) == ("junit", "csv")
    results = {result["case"]: result for result in subject.json("show", "HEAD")["results"]}
    assert (results["softmax"]["commit"], results["softmax"]["target"]) == (commit, "h100")
    assert results["softmax"]["metrics"]["time"]["value"] == 990e-9
    assert (results["A::t"]["outcome"], results["A::t"]["flaky"]) == ("passed", True)

    subject.tracker("forget", report["run"])
    rows = csv.DictReader(io.StringIO(subject.tracker("export").stdout))
    assert [(row["commit"], row["case"]) for row in rows] == [(commit, "softmax")]
    again = subject.tracker("import", "results", "--commit", commit[:8], "--target", "h100").stdout
    assert "report.xml (junit): 2 attempts" in again
    assert f"times.csv: already imported, as run {times['run']}" in again


def test_git_orders_the_commits_that_a_file_names(subject):
    old, new = subject.commit(), subject.commit()
    subject.write("h.csv", f"commit,case,value,unit\n{new[:9]},k,2,s\n{old[:9]},k,1,s\n")
    subject.tracker("import", "h.csv")
    assert [row["commit"] for row in csv.DictReader(io.StringIO(subject.tracker("export").stdout))] == [
        old,
        new,
    ]


def test_a_bad_file_does_not_stop_a_good_one_and_git_is_not_needed(subject):
    subject.write("bad.xml", JUNIT[:-5])
    subject.write("good.xml", JUNIT)
    done = subject.tracker(
        "import", "bad.xml", "gone.csv", "good.xml", "--commit", "v1", code=2, env={"PATH": ""}
    )
    assert "bad.xml, line 1: not valid XML" in done.stderr
    assert "gone.csv: cannot be read" in done.stderr
    assert "at v1 on unknown" in done.stdout
