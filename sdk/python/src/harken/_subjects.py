"""NATS subjects, as text."""

import re

# NATS closes a connection that sends a protocol line of over 4,096 bytes.
_MAX_BYTES = 2048
_TOKEN = re.compile(r"[^.\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def is_token(text: str) -> bool:
    """Whether it can stand between two dots of a published subject."""
    is_plain = text not in ("*", ">") and _TOKEN.fullmatch(text) is not None
    return is_plain and len(text.encode()) <= _MAX_BYTES


def is_literal(subject: str) -> bool:
    """Whether a message can be published on it."""
    return all(map(is_token, subject.split("."))) and len(subject.encode()) <= _MAX_BYTES


def matches(pattern: str, subject: str) -> bool:
    wanted, tokens = pattern.split("."), subject.split(".")
    if wanted[-1] == ">" and len(tokens) >= len(wanted):
        wanted, tokens = wanted[:-1], tokens[: len(wanted) - 1]
    pairs = zip(wanted, tokens, strict=False)
    return len(wanted) == len(tokens) and all(want in ("*", token) for want, token in pairs)
