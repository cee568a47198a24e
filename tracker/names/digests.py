"""A short, lasting name for some facts."""

import hashlib


def digest_of(facts: object, length: int) -> str:
    """Their `repr` must be the same in every process."""
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:length]
