"""Finds the clients of Mosquitto that hold a revoked certificate.

A revocation list has only serial numbers, and Mosquitto tells only names. OpenSSL keeps each client's certificate for
as long as it is connected, so both are in the broker's memory.
"""

from __future__ import annotations

import os
import re
import select
import time
from collections.abc import Iterator
from contextlib import suppress

import container
import x509
from home import CONFIG, PATIENCE, Failure, open_of_broker

# The signed part of a certificate starts with its length, perhaps its version, and its serial number.
START = re.compile(rb"\x30(?:\x82[\0-\x3f].|\x81.)(?:\xa0\x03\x02\x01.)?\x02[\x01-\x20]", re.DOTALL)
LARGEST_CERTIFICATE = 1 << 14
CHUNK = 1 << 22


def memory() -> Iterator[bytes]:
    """The chunks overlap, so that each certificate is whole in one."""
    copied, chunk, deadline = CONFIG / ".copied", bytearray(), time.monotonic() + PATIENCE
    copied.unlink(missing_ok=True)
    with open_of_broker(CONFIG / ".memory", os.O_RDWR) as pipe:
        container.run("kill -USR2 $$")
        while time.monotonic() < deadline:
            is_over = copied.exists()
            if select.select([pipe], [], [], 0.05)[0]:
                chunk += os.read(pipe.fileno(), CHUNK)
            elif is_over:
                yield bytes(chunk)
                return
            if len(chunk) > CHUNK:
                yield bytes(chunk)
                del chunk[:-LARGEST_CERTIFICATE]
    raise OSError("the broker's memory takes too long to read")


def names_of(revoked: set[x509.Identity]) -> set[str]:
    certificates = set()
    for chunk in memory():
        for start in START.finditer(chunk):
            with suppress(ValueError, IndexError):
                found = x509.certificate_in(chunk[start.start() : start.start() + LARGEST_CERTIFICATE])
                certificates.add((found.identity, found.common_name))
    # The broker's own certificate is always there.
    if not certificates:
        raise Failure(
            "a revoked certificate can no longer connect, but this kernel does not let the agent find out who is "
            "connected with one; start a rollout to disconnect them"
        )
    names = {name.decode(errors="replace") for identity, name in certificates if identity in revoked}
    return {name for name in names if name and name.isprintable()}
