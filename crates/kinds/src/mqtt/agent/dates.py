"""The dates of certificates and revocation lists. On EC2 the controller cannot read those that are secrets."""

from __future__ import annotations

import time

import x509
from home import Failure, load

# The issuer's clock may be ahead of ours.
SKEW = 300


def spans(texts: dict[str, str]) -> dict[str, tuple[int, int]]:
    """Gives the end and the start of each dated file among `texts`."""
    now, found = time.time(), {}
    for name, role in load("bundle").get("dated", {}).items():
        text = texts.get(name, "")
        try:
            items = [item.dates for item in x509.certificates(text)] + [item.dates for item in x509.lists(text)]
        except (ValueError, IndexError):
            raise Failure(f"{name} is damaged") from None
        if all_spans := [(dates[1], dates[0]) for dates in items if len(dates) == 2]:
            current = [span for span in all_spans if role != "authorities" or span[1] <= now < span[0]]
            found[name] = min(current, default=max(all_spans))
    return found


def check(texts: dict[str, str]) -> None:
    for name, (until, since) in spans(texts).items():
        if not since - SKEW <= time.time() < until:
            raise Failure(f"{name} {'has expired' if until <= time.time() else 'is not valid yet'}")


def in_words(texts: dict[str, str]) -> str:
    """Gives `FILE=FROM-UNTIL` for each file, the first to end first."""
    by_end = sorted(spans(texts).items(), key=lambda item: item[1])
    return " ".join(f"{name}={since}-{until}" for name, (until, since) in by_end)
