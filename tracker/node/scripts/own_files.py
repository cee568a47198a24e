"""The files that make up a script's benchmark, as against the library that it measures."""

import ast
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from tracker.harness.process.messages import CaseFile
from tracker.model.script_folders import has_helpers_beside_it
from tracker.names.digests import digest_of
from tracker.node.checkouts import Checkout


def own_texts(checkout: Checkout, file: CaseFile, neighbours: Iterable[str]) -> dict[str, str]:
    """By path. `neighbours` are the modules that it imported from its folder."""
    script = PurePosixPath(Path(file.path).relative_to(checkout.root))
    paths = {str(script), *(neighbours if has_helpers_beside_it(script) else ())}
    borrowed, texts = dict(checkout.spec.borrowed), {}
    for path in sorted(paths):
        if path in borrowed:
            texts[path] = borrowed[path]
        elif (checkout.root / path).is_file():  # the script may have written it
            texts[path] = (checkout.root / path).read_bytes().decode(errors="surrogateescape")
    return texts


def parse_source(text: str) -> ast.Module:
    """A file that does not compile is one string: its script has failed, and says so."""
    try:
        return ast.parse(text.encode(errors="surrogateescape"))
    except (SyntaxError, ValueError):
        return ast.Module([ast.Expr(ast.Constant(text))], [])


def digest_of_script(file: CaseFile, texts: Mapping[str, str]) -> str:
    """Comments and layout do not count."""
    assert file.script
    sources = [ast.unparse(parse_source(text)) for text in texts.values()]
    facts: list[object] = [sources, file.script.args]
    if file.script.env:  # stored attempts have the digest without it
        facts.append(file.script.env)
    return digest_of(tuple(facts), 12)
