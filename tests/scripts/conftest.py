import pytest

from tests.conftest import WITHOUT_RAY


@pytest.fixture(scope="session")
def make_library(make_committed):
    def make(config, files):
        subject = make_committed(config, files)
        subject.env |= WITHOUT_RAY | {"TEST_WITH_TRITON": "1", "NOTES": str(subject.root.parent / "notes")}
        return subject

    return make
