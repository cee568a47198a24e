"""Cuts GitHub's OpenAPI description down to the operations that we call.

npm pack @octokit/openapi@24.0.0 && tar xzf octokit-openapi-24.0.0.tgz
python tests/github/trim_description.py package/generated/api.github.com.json
"""

import json
import sys
from pathlib import Path

OPERATIONS = {
    "actions/download-artifact",
    "actions/download-job-logs-for-workflow-run",
    "actions/list-jobs-for-workflow-run",
    "actions/list-workflow-run-artifacts",
    "actions/list-workflow-runs",
    "actions/list-workflow-runs-for-repo",
    "actions/re-run-workflow",
    "actions/re-run-workflow-failed-jobs",
    "issues/create-comment",
    "issues/delete-comment",
    "issues/list-comments",
    "issues/update-comment",
    "pulls/get",
    "pulls/list",
    "repos/compare-commits",
    "repos/create-commit-status",
    "repos/get-collaborator-permission-level",
    "repos/get-combined-status-for-ref",
    "repos/get-content",
    "repos/list-pull-requests-associated-with-commit",
    "users/get-authenticated",
}
PROSE = {"description", "summary", "title", "example", "examples", "externalDocs", "tags"}


def trim(whole):
    kept = {"openapi": whole["openapi"], "info": whole["info"], "paths": {}, "components": {}}

    def copy(node, names=False):
        if isinstance(node, list):
            return [copy(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            _, _, kind, name = node["$ref"].split("/")
            if name not in kept["components"].setdefault(kind, {}):
                kept["components"][kind][name] = None
                kept["components"][kind][name] = copy(whole["components"][kind][name])
        return {
            key: copy(value, key == "properties" and not names)
            for key, value in node.items()
            if names or not (key in PROSE or key.startswith("x-"))
        }

    for path, methods in whole["paths"].items():
        for method, operation in methods.items():
            if operation.get("operationId") in OPERATIONS:
                kept["paths"].setdefault(path, {})[method] = copy(operation)
    return kept


if __name__ == "__main__":
    trimmed = trim(json.loads(Path(sys.argv[1]).read_text()))
    target = Path(__file__).parent / "openapi" / "github.json"
    target.write_text(json.dumps(trimmed, separators=(",", ":")) + "\n")
