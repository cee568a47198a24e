"""The names under which a failure is stored when the cases that it cost are unknown."""

import re

BUILD_CASE = "(build)"
ALL_CASES = "(all cases)"

# A suite's or a script's placeholder is its file's name.
_PLACEHOLDER = re.compile(r"\((build|all cases|command .*)\)|[^\[]*\.py( in \[scripts\..*\])?")


def command_case(name: str) -> str:
    return f"(command {name})"


def is_placeholder(case: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(case))
