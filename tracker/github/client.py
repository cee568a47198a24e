"""Requests to GitHub: paging, redirects, retries and rate limits. The token goes to one origin only."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import httpx

from tracker import __version__
from tracker.errors import InfraError
from tracker.machine.hosts import is_loopback

_log = logging.getLogger(__name__)

MAX_WAIT = 600  # seconds that one command may spend waiting, in all
_TRIES = 4
_REDIRECTS = 5
_SECONDARY_WAIT = 60
_BURST = 6  # after this many writes, wait a second before each, as GitHub advises
_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}


class GitHubError(InfraError):
    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status  # 0 if no answer came, or a rate limit lasted longer than MAX_WAIT


class UncertainWrite(GitHubError):
    """A request may or may not have taken effect, and repeating it could do it twice."""


class Client:
    def __init__(self, api_url: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self._base = httpx.URL(api_url.rstrip("/") + "/")
        self._token, self._sleep = token, sleep
        self._waited, self._writes = 0.0, 0
        self._http = httpx.Client(
            headers={"User-Agent": f"kernel-tracker/{__version__}"},
            timeout=30,
            trust_env=not is_loopback(self._base.host),  # a proxy would see a plain-HTTP token
        )

    def redact(self, text: str) -> str:
        return text.replace(self._token, "***") if len(self._token) >= 8 else text

    def call(self, method: str, path: str, body: Any = None, *, repeatable: bool = True) -> Any:
        return self._json(self._request(method, self._url(path), body, repeatable))

    def pages(self, path: str, key: str = "", **query: str) -> Iterator[Any]:
        """The items of a list, which some operations wrap under `key`. Pages are fetched as needed."""
        url, seen = self._url(path).copy_merge_params(query | {"per_page": "100"}), set()
        while url not in seen:
            seen.add(url)
            response = self._request("GET", url)
            page = self._json(response)
            items = page.get(key) if key and isinstance(page, dict) else page
            if not isinstance(items, list):
                raise GitHubError(f"GitHub's answer to {url.path} is not a list.")
            yield from items
            if "next" not in response.links:
                return
            url = url.join(response.links["next"]["url"])
            if not self._is_home(url):
                raise GitHubError(f"GitHub's next page is on another host ({url.host}), so it was not read.")

    def download_tail(self, path: str, keep: int, most: int) -> bytes:
        """The last `keep` bytes of a file that GitHub redirects to. Empty if it has more than `most`."""
        response = self._request("GET", self._url(path), stream=True)
        tail, size = bytearray(), 0
        try:
            for chunk in response.iter_bytes():
                size += len(chunk)
                if size > most:
                    return b""
                tail += chunk
                del tail[:-keep]
        except httpx.HTTPError as error:
            raise GitHubError(f"A download from GitHub broke off: {type(error).__name__}.") from None
        finally:
            response.close()
        return bytes(tail)

    def pause(self, seconds: float, why: str) -> None:
        if self._waited + seconds > MAX_WAIT:
            raise GitHubError(f"{why}, and would need a wait of {seconds:.0f} s. Try again later.")
        _log.info("%s; waiting %.0f s.", why, seconds)
        self._waited += seconds
        self._sleep(seconds)

    def _url(self, path: str) -> httpx.URL:
        return httpx.URL(f"{self._base}{path}")

    def _is_home(self, url: httpx.URL) -> bool:
        return (url.scheme, url.host, url.port) == (self._base.scheme, self._base.host, self._base.port)

    def _request(
        self, method: str, url: httpx.URL, body: Any = None, repeatable: bool = True, stream: bool = False
    ) -> httpx.Response:
        if method != "GET":
            self._writes += 1
            if self._writes > _BURST:
                self._sleep(1)
        for tried in range(_TRIES):
            wait = None
            try:
                response = self._send(method, url, body, stream)
                if response.is_success:
                    return response
                response.read()
            except httpx.HTTPError as error:
                problem = f"Cannot reach {self._base.host}: {self.redact(str(error)) or type(error).__name__}"
            else:
                said = self._message(response)
                problem = f"GitHub answered {response.status_code} to {method} {url.path}: {said}"
                wait = _rate_limit_wait(response, said, tried)
                if wait is None and response.status_code < 500:
                    raise GitHubError(f"{problem}.", response.status_code)
            if wait is None and not repeatable:
                raise UncertainWrite(f"{problem}.")
            if tried < _TRIES - 1:
                self.pause(0.5 * 2**tried if wait is None else wait, problem)
        raise GitHubError(f"{problem}.")

    def _send(self, method: str, url: httpx.URL, body: Any, stream: bool) -> httpx.Response:
        headers = _HEADERS | ({"Authorization": f"Bearer {self._token}"} if self._token else {})
        for _ in range(_REDIRECTS):
            request = self._http.build_request(method, url, json=body, headers=headers)
            response = self._http.send(request, stream=stream)
            if not response.has_redirect_location:
                return response
            response.close()
            url = url.join(response.headers["location"])
            # A download's address is signed, so it gets no token, even on GitHub's own host.
            if stream and not (self._is_home(url) and url.path.endswith(("/logs", "/zip"))):
                headers = {}
            elif not self._is_home(url):
                raise GitHubError(f"GitHub redirected to another host ({url.host}), which was not followed.")
        raise GitHubError(f"GitHub redirected {url.path} too many times.")

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json() if response.content else None
        except (ValueError, RecursionError):
            raise GitHubError(f"{self._base} did not answer in JSON. Is it GitHub's API address?") from None

    def _message(self, response: httpx.Response) -> str:
        try:
            said = str(response.json()["message"])
        except (ValueError, KeyError, TypeError, RecursionError):
            said = response.reason_phrase
        return self.redact(said)[:300].rstrip(".")


def _rate_limit_wait(response: httpx.Response, said: str, tried: int) -> float | None:
    """None unless a rate limit refused the request. Any other 403 is about permissions."""
    if response.status_code not in (403, 429):
        return None
    headers: Mapping[str, str] = response.headers
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(float(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in said.lower():
        return float(_SECONDARY_WAIT * 2**tried)
    return None
