import pytest

from tests.history.timeline import noisy


def import_series(subject, commits, **series):
    rows = [
        f"{c},{case},{v},ms" for case, values in series.items() for c, v in zip(commits, values, strict=True)
    ]
    subject.write("results.csv", "\n".join(["commit,case,value,unit", *rows]))
    subject.tracker("import", "results.csv", "--target", "h100")


def test_an_empty_store_is_not_called_healthy(subject):
    assert "No results" in subject.tracker("regressions").stdout
    assert subject.json("changes") == {"changes": []}
    assert subject.tracker("compact").stdout == "Nothing to merge.\n"
    assert not (subject.root / ".tracker").exists()


def test_from_a_slowdown_to_a_decision(subject):
    labels = [f"v{number}" for number in range(40)]
    slower = noisy((25, 1), (15, 1.08))
    import_series(subject, labels, gemm=slower, **{"[bold]\x1b[31mé": slower}, steady=noisy((40, 1), seed=1))
    [change] = subject.json("changes", "-k", "gemm")["changes"]
    expected = {"target": "h100", "metric": "time", "kind": "step", "commit": "v25", "previous": "v24"}
    assert change.items() >= (expected | {"provisional": False}).items()
    assert change["change"] == pytest.approx(0.08, abs=0.003)
    assert "2 changes in 3 series" in subject.tracker("changes").stdout

    [incident] = subject.json("regressions")["incidents"]
    assert (incident["state"], incident["first_bad"], incident["last_good"]) == ("open", "v25", "v24")
    assert len(incident["cases"]) == 2
    report = subject.tracker("regressions").stdout
    assert "Began at v25" in report and "[bold]é" in report and "\x1b" not in report
    assert "Did you mean 'h100'" in subject.tracker("regressions", "--target", "h10").stderr

    assert "reason" in subject.tracker("triage", incident["id"], "accepted", code=2).stderr
    assert "No incident" in subject.tracker("triage", "nonesuch", "noise", "--reason", "x", code=2).stderr
    subject.tracker("triage", incident["id"][:5], "accepted", "--reason", "More exact", "--by", "Test")
    assert "Merged" in subject.tracker("compact").stdout
    assert "No open incident on main. Closed: 1 accepted" in subject.tracker("regressions").stdout
    [reopened] = subject.json("triage", incident["id"], "open", "--reason", "Too dear")["incidents"]
    assert [(d["state"], d["reason"]) for d in reopened["decisions"]] == [
        ("accepted", "More exact"),
        ("open", "Too dear"),
    ]
    assert (reopened["id"], reopened["state"]) == (incident["id"], "open")


def test_a_commit_that_is_force_pushed_away_leaves_the_series(subject):
    """asv#514"""
    subject.write(".gitignore", "results.csv")
    commits = [subject.commit(f"Change {number}") for number in range(14)]
    import_series(subject, [*commits[:10], commits[13]], gemm=noisy((10, 1), (1, 1.5)))
    report = subject.tracker("regressions").stdout
    assert f"tracker bisect {commits[9][:10]} {commits[13][:10]} -k gemm --target h100" in report
    assert "in one of 4 commits" in report

    subject.git("reset", "-q", "--hard", commits[11])
    subject.commit("Rewritten")
    subject.git("reflog", "expire", "--expire=now", "--all")
    subject.git("gc", "-q", "--prune=now")
    assert subject.json("changes") == {"changes": []}
    assert subject.json("regressions")["incidents"] == []
