"""How GitHub Actions reads a workflow file: which events start it, and what its expressions give."""

import re

import yaml

from tests.github.stand_in import REPOSITORY

BLOCKED_EVENTS = {"pull_request_target"}  # by default, in a public repository
_TOKENS = re.compile(r"'(?:[^']|'')*'|[a-z][\w.-]*\(?|&&|\|\||[!=]=|!|\S", re.IGNORECASE)
_OPERATORS = {"&&": "and", "||": "or", "!": "not"}
_FUNCTIONS = {
    "contains": lambda text, part: part.lower() in (text or "").lower(),
    "startsWith": lambda text, start: (text or "").lower().startswith(start.lower()),
    "format": lambda pattern, *values: pattern.format(*values),
    "cancelled": lambda: False,
}


def parse(text):
    return yaml.load(text, yaml.BaseLoader)


def load(path):
    return parse(path.read_text())


def evaluate(expression, context):
    """The part of GitHub's expressions that our files use. A path that leads nowhere is null."""

    def value_at(path):
        found = context
        for key in path.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        return found

    def hash_files(pattern):
        return "".join(path.name for path in context["workspace"].glob(pattern))

    words = []
    for token in _TOKENS.findall(expression):
        if token.startswith("'"):
            words.append(repr(token[1:-1].replace("''", "'")))
        elif "." in token:
            words.append(f"value_at({token!r})")
        else:
            words.append(_OPERATORS.get(token, token))
    return eval(" ".join(words), _FUNCTIONS | {"value_at": value_at, "hashFiles": hash_files})


def filled(text, context):
    return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(evaluate(found[1], context) or ""), text)


def holds(job_or_step, context, earlier=()):
    """`earlier` are the ends of what it needs. Without a status function, all of them must be successes."""
    condition = job_or_step.get("if", "True")
    if "cancelled()" not in condition and any(end != "success" for end in earlier):
        return False
    return bool(evaluate(condition, context))


def with_repository(payload):
    return payload | {"repository": {"full_name": REPOSITORY, "default_branch": "main"}}


def is_triggered(workflow, event, payload):
    triggers = workflow["on"]
    if not isinstance(triggers, dict):
        triggers = dict.fromkeys([triggers] if isinstance(triggers, str) else triggers)
    listener = triggers.get("workflow_run") or {}
    # Names are patterns, in which only a backslash makes these characters plain.
    heard = [n.replace("\\", "") for n in listener.get("workflows", ()) if not re.search(r"(?<!\\)[+\[]", n)]
    assert workflow.get("name") not in heard, "GitHub refuses a workflow that listens to itself"
    if event in BLOCKED_EVENTS or event not in triggers:
        return False
    filters = triggers[event] or {}
    if "types" in filters and payload["action"] not in filters["types"]:
        return False
    if "branches" in filters and payload["ref"].removeprefix("refs/heads/") not in filters["branches"]:
        return False
    return event != "workflow_run" or payload[event]["name"] in heard


def starts(workflow, job, event, payload):
    github = {"event_name": event, "event": with_repository(payload), "repository": REPOSITORY}
    return is_triggered(workflow, event, payload) and holds(workflow["jobs"][job], {"github": github})
