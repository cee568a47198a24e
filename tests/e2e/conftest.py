import pytest

from tests.conftest import NO_COMPILERS


@pytest.fixture
def subject(subject):
    """Tests that need torch whole use `make_subject`."""
    subject.env |= NO_COMPILERS
    return subject
