import time

import pytest

from tests.github.stage import stand_in
from tests.github.stand_in import REPOSITORY, TOKEN, Refusal
from tracker.config import GitHubConfig
from tracker.errors import InputError
from tracker.github.api import GitHub
from tracker.github.client import Client, GitHubError
from tracker.github.settings import find_settings


@pytest.fixture
def server():
    with stand_in() as found:
        found.push(1, "a" * 40, "b" * 40)
        yield found


def connect(server, waits):
    return GitHub(Client(server.api_url, TOKEN, waits.append), REPOSITORY)


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ([Refusal(403, "secondary rate limit", {"retry-after": 7})], [7]),
        ([Refusal(403, "You have exceeded a secondary rate limit")] * 2, [60, 120]),
        ([Refusal(429)], [60]),
        ([Refusal(500), Refusal(503)], [0.5, 1]),
        ([Refusal(301, headers={"Location": "/api/v3/repositories/1/pulls/1"})], []),
    ],
)
def test_what_is_waited_out(server, faults, expected):
    waits = []
    server.faults["get"] += faults
    assert connect(server, waits).pull_request(1).head == "a" * 40
    assert waits == expected


@pytest.mark.parametrize("status", [403, 429])
def test_the_primary_limit_is_waited_out_until_its_reset(server, status):
    waits, limit = [], {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 300}
    server.faults["create-comment"].append(Refusal(status, headers=limit))
    connect(server, waits).create_comment(1, "Hello")
    assert (waits, len(server.comments)) == ([pytest.approx(300, abs=60)], 1)


def test_a_refusal_is_not_retried_and_never_shows_the_token(server):
    server.faults["get"].append(Refusal(403, f"{TOKEN} may not"))
    with pytest.raises(GitHubError, match=r"403.*\*\*\* may not"):
        connect(server, []).pull_request(1)
    assert server.calls == ["get"]


def test_the_token_follows_no_redirect_or_link_to_another_host(server):
    elsewhere = f"{server.blob_url}/1"
    server.faults["get"].append(Refusal(307, headers={"Location": elsewhere}))
    with pytest.raises(GitHubError, match="another host"):
        connect(server, []).pull_request(1)
    for _ in range(101):
        server.say(1, "visitor", "Hello")
    github, server.url = connect(server, []), server.blob_url
    with pytest.raises(GitHubError, match="another host"):
        github.comments(1)


def test_a_log_is_capped(server):
    server.logs[1] = "early" + "x" * 1000 + "late"
    client, path = connect(server, []).client, f"repos/{REPOSITORY}/actions/jobs/1/logs"
    assert client.download_tail(path, 6, 2000) == b"xxlate"
    assert client.download_tail(path, 6, 1000) == b""


def test_the_stand_in_notices_a_request_that_is_not_as_described(server):
    with pytest.raises(GitHubError):
        connect(server, []).set_status("a" * 40, "name", "green", "", "")
    assert "green" in server.violations.pop()


@pytest.mark.parametrize(
    ("configured", "origin", "environment", "expected"),
    [
        (None, "https://github.com/a/b", {}, "https://api.github.com"),
        ("https://git.example/api/v3", "https://git.example/a/b", {}, "https://git.example/api/v3"),
        ("https://api.x.example", "https://x.example/a/b", {}, "https://api.x.example"),
        (
            "https://evil.example",
            "https://x.example/a/b",
            {"GITHUB_API_URL": "https://y.example"},
            "https://y.example",
        ),
        ("https://evil.example", "https://github.com/a/b", {}, None),
        (None, "https://git.example/a/b", {}, None),
        ("http://git.example/api/v3", "https://git.example/a/b", {}, None),
        (None, "https://github.com/a/b", {"GITHUB_TOKEN": "two\nlines"}, None),
        (None, "", {"GITHUB_REPOSITORY": "a/.."}, None),
    ],
)
def test_where_the_token_may_go(configured, origin, environment, expected):
    """Only works out addresses: nothing is contacted."""
    if expected:
        assert find_settings(GitHubConfig(api_url=configured), origin, environment).api_url == expected
    else:
        with pytest.raises(InputError):
            find_settings(GitHubConfig(api_url=configured), origin, environment)
