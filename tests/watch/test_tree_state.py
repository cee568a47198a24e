"""Whatever is done to a tree, a watch hears of it if and only if it could change a verdict."""

import os
import random

import pytest

from tracker.git import Repository
from tracker.watch.saves import Saves

INPUTS = ("a.py", "tracker.toml", "deep/b.py", "deep/er/data.bin", "new/c.cu", "ignored/built.so")
OTHERS = ("ignored/notes.txt", ".a.py.swp", "deep/.#b.py", "a.py~", "run.log", "__pycache__/a.pyc")


def rewrite_with_the_same_size_and_date(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the clock of files is coarse
        path.write_text(path.read_text()[::-1])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def save_by_renaming(path):
    draft = path.with_name("draft")
    draft.write_text(path.read_text())
    draft.rename(path)


@pytest.mark.parametrize("seed", range(3))
def test_each_change_to_an_input_is_named_and_no_other(subject, seed):
    choices = random.Random(seed)
    subject.write(".gitignore", "ignored/\n")
    for name in INPUTS[:3]:
        subject.write(name, "# #")
    subject.commit()
    saves = Saves(Repository(subject.root), "", ["HEAD"])
    for _ in range(15):
        names = choices.sample(INPUTS + OTHERS, choices.randint(0, 3))
        for path in map(subject.root.joinpath, names):
            if path.exists():
                choices.choice([rewrite_with_the_same_size_and_date, save_by_renaming, os.unlink])(path)
            else:
                subject.write(path, "# #")
        assert saves.take_all() == set(names).intersection(INPUTS)
