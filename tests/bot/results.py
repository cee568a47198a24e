"""Result files, as the job that measures hands them over."""

import io
import zipfile
from dataclasses import replace

from tracker.bot.result_file import ResultFile, save_result_file
from tracker.model.comparison import Comparison, Difference, Side, Verdict


def hand_over(stage, name="result.json", started=1.0, **fields):
    found = Comparison(base=Side(commit=stage.base), head=Side(commit=stage.head), compared=1)
    path = stage.subject.root.parent / name
    save_result_file(path, ResultFile(stage.number, started, replace(found, **fields)))
    return path


def upload(stage, run, **fields):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.write(hand_over(stage, **fields), "result.json")
    stage.github.upload(run, "kernel-tracker", archive.getvalue())


def slower(case, change=0.1):
    return Difference(case=case, target="h100", metric="time", verdict=Verdict.REGRESSED, change=change)
