"""A GitHub Enterprise Server on loopback, with one repository and the documented limits."""

import base64
import itertools
import json
import threading
import time
import zlib
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.github.description import check_request, complete_reply, find_operation

REPOSITORY = "acme/kernels"
TOKEN = "ghs_standIn0123456789abcdefghij"
BOT = "github-actions[bot]"
_PREFIX = "/api/v3"
# The permission that an operation needs of a job's token. GitHub lists them for each endpoint.
_SCOPES = {
    "actions/": "actions",
    "issues/": "pull-requests",
    "pulls/": "pull-requests",
    "repos/list-pull-requests": "pull-requests",
    "repos/compare-commits": "contents",
    "repos/get-content": "contents",
    "repos/create-commit-status": "statuses",
    "repos/get-combined-status": "statuses",
}


class Refusal(Exception):
    """A reply that the description leaves out, such as a rate limit's."""

    def __init__(self, status, message="", headers=None, after=False):
        self.status, self.message, self.headers = status, message, headers or {}
        self.after = after  # the request takes effect first


def serve(respond):
    """`respond(method, target, headers, body)` returns a status, headers and bytes."""

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, data = respond(self.command, self.path, self.headers, body)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(data)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PATCH = do_DELETE = handle_any

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


class StandIn:
    def __init__(self):
        self.pulls, self.merge_bases, self.comments = {}, {}, []
        self.statuses, self.runs, self.jobs, self.logs = defaultdict(list), [], [], {}
        self.artifacts, self.zips = [], {}
        self.job_tokens = {}  # each with its permissions. TOKEN has them all
        self.files = {}  # by commit and path
        self.permissions = {"maintainer": "write", "visitor": "read"}
        self.login, self.read_only, self.quota = BOT, False, 1000
        self.faults = defaultdict(list)  # by operation: Refusals to raise, or functions to call first
        self.calls, self.reruns, self.violations = [], [], []
        self.workflows_elsewhere = set()  # the ids of those that a ruleset requires from another repository
        self._lenient, self._began = {}, time.time() - 3600
        self._ids = itertools.count(50_000_000_000)
        self._servers = serve(self._respond), serve(self._download)
        self.url, self.blob_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        self.api_url = self.url + _PREFIX

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def tick(self):
        """An id and a time, both later than all before."""
        number = next(self._ids)
        return number, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._began + number % 10**6))

    def push(self, number, head, merge_base, base="main", source=REPOSITORY):
        self.merge_bases[base, head] = merge_base
        self.pulls[number] = {
            "number": number,
            "state": "open",
            "user": {"login": "contributor", "type": "User"},
            "head": {"sha": head, "ref": f"topic-{number}", "repo": {"full_name": source}},
            "base": {"sha": "f" * 40, "ref": base, "repo": {"full_name": REPOSITORY}},
        }

    def merge(self, number, commit):
        merged = {"state": "closed", "merged_at": self.tick()[1], "merge_commit_sha": commit}
        self.pulls[number] |= merged

    def upload(self, run, name, archive):
        identity, now = self.tick()
        artifact = {"id": identity, "name": name, "expired": False, "created_at": now}
        self.artifacts.append(artifact | {"workflow_run": {"id": run["id"]}})
        self.zips[identity] = archive

    def say(self, number, author, body):
        identity, now = self.tick()
        user = author and {"login": author, "type": "Bot" if author.endswith("[bot]") else "User"}
        page = f"{self.url}/{REPOSITORY}/pull/{number}"
        comment = {"id": identity, "user": user, "body": body, "created_at": now, "issue_url": str(number)}
        self.comments.append(comment | {"html_url": f"{page}#issuecomment-{identity}"})
        return self.comments[-1]

    def run(self, commit, jobs, workflow="ci", event="pull_request", branch="topic", name="", lenient=()):
        """The jobs in `lenient` have continue-on-error."""
        identity, now = self.tick()
        run = {"id": identity, "head_sha": commit, "head_branch": branch, "event": event, "run_attempt": 1}
        folder = "dynamic/github-code-scanning" if event == "dynamic" else ".github/workflows"
        run |= {"name": name or workflow.upper(), "workflow_id": zlib.crc32(workflow.encode())}
        run |= {"head_repository": {"full_name": self._source_of(commit)}}
        self._lenient[identity] = lenient
        self.runs.insert(0, run | {"path": f"{folder}/{workflow}.yml", "created_at": now})
        self.finish(self.runs[0], jobs)
        return self.runs[0]

    def _source_of(self, commit):
        heads = (pull["head"] for pull in self.pulls.values())
        return next((head["repo"]["full_name"] for head in heads if head["sha"] == commit), REPOSITORY)

    def finish(self, run, jobs):
        """`jobs` maps a name to a conclusion, to None while it runs, or to the error line of a failure."""
        for name, result in jobs.items():
            self.jobs = [
                j for j in self.jobs if (j["run_id"], j["name"], j["conclusion"]) != (run["id"], name, None)
            ]
            identity, now = self.tick()
            failed = result not in (None, "success", "cancelled", "skipped")
            job = {"id": identity, "run_id": run["id"], "run_attempt": run["run_attempt"], "name": name}
            job |= {
                "status": "completed" if result else "queued",
                "conclusion": "failure" if failed else result,
            }
            job |= {"started_at": now, "completed_at": result and now}
            self.jobs.append(job | {"html_url": f"{self.url}/{REPOSITORY}/job/{identity}"})
            if failed:
                lines = ["##[group]Run make test", result, "##[error]Process completed with exit code 1."]
                self.logs[identity] = "".join(f"{now} {line}\r\n" for line in lines)
        ends = {j["name"]: j["conclusion"] for j in self.jobs if j["run_id"] == run["id"]}
        ends = [end for name, end in ends.items() if not (end and name in self._lenient[run["id"]])]
        worst = next((end for end in (None, "failure", "cancelled") if end in ends), "success")
        run |= {"status": "completed" if worst else "in_progress", "conclusion": worst}
        run["updated_at"] = self.tick()[1]

    def _download(self, method, target, headers, body):
        if "Authorization" in headers:
            self.violations.append("the token reached another host")
        if archive := self.zips.get(int(target[1:])):
            return 200, {}, archive
        log = self.logs.get(int(target[1:]))
        return (200, {}, log.encode()) if log else (410, {}, b"")

    def _respond(self, method, target, headers, data):
        try:
            status, extra, body = self._answer(method, urlsplit(target), headers, data)
        except Refusal as refusal:
            status, extra, body = refusal.status, refusal.headers, {"message": refusal.message}
        except Exception as error:
            self.violations.append(f"{method} {target}: {error!r:.500}")
            status, extra, body = 400, {}, {"message": "Not as described"}
        return status, extra, b"" if body is None else json.dumps(body).encode()

    def _answer(self, method, url, headers, data):
        assert url.path.startswith(_PREFIX)
        assert headers["User-Agent"].startswith("kernel-tracker") and headers["X-GitHub-Api-Version"]
        path = url.path.removeprefix(_PREFIX).replace("/repositories/1/", f"/repos/{REPOSITORY}/")
        operation, named = find_operation(method, path)
        query, body = dict(parse_qsl(url.query)), json.loads(data) if data else None
        check_request(operation, query, body)
        name = operation["operationId"].partition("/")[2]
        self.calls.append(name)
        self._admit(method, operation["operationId"], headers)
        fault = self.faults[name].pop(0) if self.faults[name] else None
        if callable(fault):
            fault = fault()
        if fault and not fault.after:
            raise fault
        status, found = getattr(self, f"_{name.replace('-', '_')}")(named | query, body)
        if fault:
            raise fault
        if status == 302:
            return status, {"Location": found}, None
        found, extra = self._page(found, url.path, query)
        return status, extra, complete_reply(operation, status, found)

    def _admit(self, method, operation, headers):
        token = (headers["Authorization"] or "").removeprefix("Bearer ")
        if token != TOKEN and token not in self.job_tokens:
            raise Refusal(401, "Bad credentials")
        enough = ("read", "write") if method == "GET" else ("write",)
        for start, scope in _SCOPES.items():
            if (
                token != TOKEN
                and operation.startswith(start)
                and self.job_tokens[token].get(scope) not in enough
            ):
                raise Refusal(403, "Resource not accessible by integration")
        self.quota -= 1
        if self.quota < 0:
            limit = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) + 3600}
            raise Refusal(403, "API rate limit exceeded", limit)
        if method != "GET" and self.read_only:
            raise Refusal(403, "Resource not accessible by integration")

    def _page(self, found, path, query):
        wrappers = ("workflow_runs", "jobs", "statuses", "artifacts")
        key = next((key for key in wrappers if key in (found or ())), None)
        items = found[key] if key else found
        if not isinstance(items, list):
            return found, {}
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        shown = items[(page - 1) * size : page * size]
        path = path.replace(f"/repos/{REPOSITORY}/", "/repositories/1/")
        link = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        wrapped = {key: shown, "total_count": len(items)} if key else shown
        return wrapped, {"Link": link} if len(items) > page * size else {}

    def _get_authenticated(self, asked, body):
        if self.login.endswith("[bot]"):
            raise Refusal(403, "Resource not accessible by integration")
        return 200, {"login": self.login, "user_view_type": "private"}

    def _get(self, asked, body):
        pull = self.pulls.get(int(asked["pull_number"]))
        return (200, pull) if pull else (404, {"message": "Not Found"})

    def _list(self, asked, body):
        def label(head):
            return f"{head['repo']['full_name'].partition('/')[0]}:{head['ref']}"

        found = [pull for pull in self.pulls.values() if pull["state"] == asked["state"]]
        return 200, [pull for pull in found if asked.get("head") in (None, label(pull["head"]))]

    def _list_pull_requests_associated_with_commit(self, asked, body):
        return 200, [p for p in self.pulls.values() if p.get("merge_commit_sha") == asked["commit_sha"]]

    def _compare_commits(self, asked, body):
        base = self.merge_bases.get((asked["base"], asked["head"]))
        return (200, {"merge_base_commit": {"sha": base}}) if base else (404, {"message": "Not Found"})

    def _get_content(self, asked, body):
        if (text := self.files.get((asked["ref"], asked["path"]))) is None:
            return 404, {"message": "Not Found"}
        return 200, {
            "type": "file",
            "encoding": "base64",
            "content": base64.encodebytes(text.encode()).decode(),
        }

    def _list_comments(self, asked, body):
        return 200, [comment for comment in self.comments if comment["issue_url"] == asked["issue_number"]]

    def _checked(self, body):
        if len(body["body"]) > 65_536:
            raise Refusal(422, "Body is too long")
        return body["body"]

    def _comment(self, asked):
        for comment in self.comments:
            if comment["id"] == int(asked["comment_id"]):
                return comment
        raise Refusal(404, "Not Found")

    def _create_comment(self, asked, body):
        return 201, self.say(asked["issue_number"], self.login, self._checked(body))

    def _update_comment(self, asked, body):
        self._comment(asked)["body"] = self._checked(body)
        return 200, self._comment(asked)

    def _delete_comment(self, asked, body):
        self.comments.remove(self._comment(asked))
        return 204, None

    def _create_commit_status(self, asked, body):
        if len(body["description"]) > 140 or len(self.statuses[asked["sha"]]) >= 1000:
            raise Refusal(422, "Validation Failed")
        self.statuses[asked["sha"]].append(body | {"updated_at": self.tick()[1]})
        return 201, body

    def _get_combined_status_for_ref(self, asked, body):
        return 200, {
            "statuses": list({s["context"].lower(): s for s in self.statuses[asked["ref"]]}.values())
        }

    def _get_collaborator_permission_level(self, asked, body):
        level = self.permissions.get(asked["username"])
        return (200, {"permission": level}) if level else (404, {"message": "Not Found"})

    def _list_workflow_runs_for_repo(self, asked, body):
        keys = {
            "head_sha": "head_sha",
            "branch": "head_branch",
            "event": "event",
            "workflow_id": "workflow_id",
        }
        wanted = {key: asked[name] for name, key in keys.items() if name in asked}
        found = [run for run in self.runs if all(str(run[key]) == value for key, value in wanted.items())]
        if "status" in asked:
            found = [run for run in found if asked["status"] in (run["status"], run["conclusion"])]
        return 200, {"workflow_runs": found[:1000]}

    def _list_workflow_runs(self, asked, body):
        if int(asked["workflow_id"]) in self.workflows_elsewhere:
            raise Refusal(404, "Not Found")
        return self._list_workflow_runs_for_repo(asked, body)

    def _run(self, asked):
        return next(run for run in self.runs if run["id"] == int(asked["run_id"]))

    def _list_jobs_for_workflow_run(self, asked, body):
        run, every = self._run(asked), asked.get("filter") == "all"
        jobs = [job for job in self.jobs if job["run_id"] == run["id"]]
        return 200, {"jobs": [job for job in jobs if every or job["run_attempt"] == run["run_attempt"]]}

    def _download_job_logs_for_workflow_run(self, asked, body):
        return 302, f"{self.blob_url}/{asked['job_id']}"

    def _list_workflow_run_artifacts(self, asked, body):
        of_run = [a for a in self.artifacts if a["workflow_run"]["id"] == int(asked["run_id"])]
        return 200, {"artifacts": [a for a in of_run if asked.get("name") in (None, a["name"])]}

    def _download_artifact(self, asked, body):
        return 302, f"{self.blob_url}/{asked['artifact_id']}"

    def _re_run_workflow(self, asked, body, keep=()):
        run = self._run(asked)
        if run["status"] != "completed":
            raise Refusal(403, "This workflow is already running")
        if not keep:
            self.artifacts = [a for a in self.artifacts if a["workflow_run"]["id"] != run["id"]]
        self.reruns.append(run)
        last = [j for j in self.jobs if (j["run_id"], j["run_attempt"]) == (run["id"], run["run_attempt"])]
        run["run_attempt"] += 1
        again = {"run_attempt": run["run_attempt"]}
        self.jobs += [job | again | {"id": next(self._ids)} for job in last if job["conclusion"] in keep]
        self.finish(run, {job["name"]: None for job in last if job["conclusion"] not in keep})
        return 201, {}

    def _re_run_workflow_failed_jobs(self, asked, body):
        return self._re_run_workflow(asked, body, keep=("success", "skipped"))
