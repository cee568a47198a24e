"""Reads in a script's source which arguments it cannot do without."""

import ast
from collections.abc import Iterator

from tracker.source.definitions import Function, dotted_name

_MAY_BE_ABSENT = ("'?'", "'*'", "argparse.REMAINDER", "REMAINDER")
# These make a command line of a function's parameters.
_COMMAND_MAKERS = {"fire.Fire": "--{}", "tyro.cli": "--{}", "typer.run": "{}"}


def required_arguments(scope: ast.AST) -> list[str]:
    """An option with its dashes, and any other argument in capitals."""
    found = list(_checked_by_hand(getattr(scope, "body", [])))
    texts = set()
    for node in ast.walk(scope):
        if isinstance(node, ast.Call):
            found += _declared(node)
            if dotted_name(node) == ["len"]:
                texts.add(ast.unparse(node))
        elif isinstance(node, ast.Subscript) and dotted_name(node) == ["sys", "argv"]:
            texts.add(ast.unparse(node))
    if "sys.argv[1]" in texts and "len(sys.argv)" not in texts:
        found.append("ARGUMENT")
    return found


def required_parameters(maker: str, function: Function) -> list[str]:
    """Of a function that is handed to `maker`, as in `fire.Fire(main)`."""
    if maker not in _COMMAND_MAKERS:
        return []
    parameters = [*function.args.posonlyargs, *function.args.args]
    required = parameters[: len(parameters) - len(function.args.defaults)]
    for parameter, default in zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True):
        if default is None:
            required.append(parameter)
    names = [_COMMAND_MAKERS[maker].format(parameter.arg) for parameter in required]
    return [name if name.startswith("-") else name.upper() for name in names]


def _declared(call: ast.Call) -> list[str]:
    """With argparse or click."""
    words = dotted_name(call.func)
    is_declaration = words[-1:] == ["add_argument"] or words in (["click", "option"], ["click", "argument"])
    if not is_declaration and words[-1:] not in (["add_subparsers"], ["add_mutually_exclusive_group"]):
        return []
    options = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
    names = [str(node.value) for node in call.args if isinstance(node, ast.Constant)]
    name = max(names, key=len, default="choice")
    if name.startswith("-") or not is_declaration:
        has_clicks_default = words[0] == "click" and options.get("default", "None") != "None"
        is_required = options.get("required") == "True" and not has_clicks_default
    else:
        is_required = bool(names) and options.get("nargs") not in _MAY_BE_ABSENT and "default" not in options
    if not is_required:
        return []
    return [name if name.startswith("-") else name.upper()]


def _checked_by_hand(statements: list[ast.stmt]) -> Iterator[str]:
    """As in `if args.op is None: parser.error(…)`, where no other option has led there."""
    for statement in statements:
        if not isinstance(statement, ast.If):
            continue
        if "__name__" in ast.unparse(statement.test):
            yield from _checked_by_hand(statement.body)
        yield from _checked_by_hand(statement.orelse)
        match statement.body[0]:
            case ast.Expr(ast.Call(func=ast.Attribute(attr="error", value=ast.Name(owner)))) if (
                "parser" in owner
            ):
                yield from _missing_option(statement.test)


def _missing_option(test: ast.expr) -> Iterator[str]:
    match test:
        case (
            ast.UnaryOp(op=ast.Not(), operand=ast.Attribute(attr=name))
            | ast.Compare(left=ast.Attribute(attr=name), ops=[ast.Is()], comparators=[ast.Constant(None)])
        ):
            yield "--" + name.replace("_", "-")
