"""Takes a case's name apart: `softmax[dtype=bf16,shape=(8,1024)]` has a benchmark and two parameters."""

import re

_NEXT_PARAMETER = re.compile(r",(?=[^,=()\[\]{}]+=)")
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]*)?(e[-+]?[0-9]{1,2})?")


def benchmark_of(case: str) -> str:
    return case.partition("[")[0]


def parameter_texts(case: str) -> list[str]:
    """Each `key=value`. A value may hold commas, as a shape does."""
    return _NEXT_PARAMETER.split(case.partition("[")[2].removesuffix("]"))


def parameters_of(case: str) -> dict[str, str]:
    """Other tools' names may have a value whose key is empty."""
    parameters = {}
    for item in parameter_texts(case):
        key, equals, value = item.partition("=")
        if equals:
            parameters[key] = value
        elif item:
            parameters[""] = item
    return parameters


def with_value(case: str, key: str, value: str) -> str:
    """The name of the sibling that differs in one of the case's parameters."""
    words = (f"{k}={v}" if k else v for k, v in (parameters_of(case) | {key: value}).items())
    return f"{benchmark_of(case)}[{','.join(words)}]"


def is_number(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value))
