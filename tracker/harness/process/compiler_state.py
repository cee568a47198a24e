"""What torch.compile remembers in a process."""

import sys


def forget_compilations() -> None:
    """No case may inherit another's compiled code or dynamic shapes, or quietly run eagerly."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
        dynamo.config.suppress_errors = False
        if hasattr(dynamo.config, "fail_on_recompile_limit_hit"):
            dynamo.config.fail_on_recompile_limit_hit = True
        else:  # torch 2.6
            dynamo.config.fail_on_cache_limit_hit = True
