"""The keys that each command's JSON will always have. Every test that reads a command's JSON checks them."""

_RESULTS = {
    "results[]": "case suite target commit dirty outcome message attempts flaky known metrics rate kernels "
    "environment details failures runs speedup",
    "results[].metrics.*": "value unit better timer",
    "results[].rate": "value unit share_of_peak",
    "results[].kernels[]": "name time launches registers spills",
    "results[].failures[]": "outcome message phase signal log",
}
_DIFFERENCE = (
    "case target metric verdict change low high base head unit timer better threshold gates "
    "base_attempts head_attempts note why significant same_code screened probable "
    "baseline speedup base_speedup untouched outputs lines"
)
_LINE = "kernel path line edited gains hunk"
_GAIN = "kind base head"
_FAILURE = "case target outcome class evidence signature message log url doubtful side unresolved debug"
_GAP = "case target reason missing lost metric"
_VERDICT = "base head cases failures gaps compared total notes reproduce paired interrupted damaged exit_code"
_COMPARISON = {
    "": _VERDICT,
    "base": "commit snapshot subject",
    "head": "commit snapshot subject",
    "cases[]": _DIFFERENCE,
    "cases[].lines[]": _LINE,
    "cases[].lines[].gains[]": _GAIN,
    "failures[]": _FAILURE,
    "gaps[]": _GAP,
}
_INCIDENTS = {
    "": "incidents alarms",
    "incidents[]": "id state first_bad last_good untested kind provisional fixed_by cases notes decisions "
    "lines",
    "incidents[].lines[]": _LINE,
    "incidents[].cases[]": "case target metric change",
    "incidents[].decisions[]": "state author reason time",
    "alarms[]": "id kind target commit message cases state",
}

KEYS = {
    "doctor": {"": "checks", "checks[]": "name state found remedy"},
    "list": {"": "cases", "cases[]": "case suite target quick"},
    "run": {"": "run results", **_RESULTS},
    "show": {"": "results", **_RESULTS},
    "compare": _COMPARISON,
    "pr": _COMPARISON
    | {
        "": f"{_VERDICT} pull_request state headline decisions",
        "cases[]": f"{_DIFFERENCE} waived",
        "failures[]": f"{_FAILURE} waived",
        "gaps[]": f"{_GAP} waived",
        "decisions[]": "command by reason head",
    },
    "bisect": {
        "": "first_bad last_good untested case target summary difference notes",
        "difference": _DIFFERENCE,
        "difference.lines[]": _LINE,
    },
    "schedule": _INCIDENTS
    | {
        "": "targets incidents alarms announced set_aside troubles out_of_time",
        "targets[]": "target measured lacking confirmed noise bisected changed busy trouble",
    },
    "changes": {
        "": "changes",
        "changes[]": "case target metric kind commit previous change provisional verdict before after unit "
        "timer notes",
    },
    "regressions": _INCIDENTS,
    "triage": _INCIDENTS,
    "flaky": {
        "": "cases nodes noisy",
        "cases[]": "case target signature rate low high failures attempts first_seen last_seen nodes stopped "
        "quarantined reason",
        "nodes[]": "node target cases evidence",
        "noisy[]": "case target metric noise threshold",
    },
    "import": {"": "imports", "imports[]": "file format run attempts error"},
    "forget": {"": "run attempts"},
    "compact": {"": "merged written damaged"},
}


def objects_at(document, path):
    found = [document]
    for step in filter(None, path.split(".")):
        if step == "*":
            found = [value for parent in found for value in parent.values()]
        elif step.endswith("[]"):
            found = [item for parent in found for item in parent[step[:-2]]]
        else:
            found = [parent[step] for parent in found if parent[step] is not None]
    return found


def keeping_its_keys(command, document):
    for path, keys in KEYS[command].items():
        for found in objects_at(document, path):
            lost = set(keys.split()) - found.keys()
            assert not lost, f"`{command} --json` has lost {sorted(lost)} at '{path}'"
    return document
