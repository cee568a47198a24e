import pytest

from tests.github.stage import Stage, stand_in


@pytest.fixture
def github():
    with stand_in() as server:
        yield server


@pytest.fixture
def stage(subject, github):
    return Stage(subject, github)
