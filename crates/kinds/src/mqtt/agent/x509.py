"""Reads the few fields of certificates and revocation lists that the agent needs. Python has no reader for them."""

from __future__ import annotations

import base64
import calendar
import re
import time
from typing import NamedTuple

INTEGER, SEQUENCE, UTC_TIME, GENERALIZED_TIME = 0x02, 0x30, 0x17, 0x18
COMMON_NAME = b"\x55\x04\x03"

Item = tuple[int, bytes]
Name = tuple[tuple[bytes, bytes], ...]
# An issuer and a serial number identify a certificate.
Identity = tuple[Name, bytes]


class Certificate(NamedTuple):
    identity: Identity
    common_name: bytes
    dates: list[int]


class RevocationList(NamedTuple):
    issuer: Name
    serials: list[bytes]
    dates: list[int]


def items(der: bytes, most: int = -1) -> list[Item]:
    """Splits DER into tags and contents. Bytes that are not DER raise a ValueError or an IndexError, here or later."""
    found: list[Item] = []
    at = 0
    while at < len(der) and len(found) != most:
        tag, length, at = der[at], der[at + 1], at + 2
        if length > 0x7F:
            length, at = int.from_bytes(der[at : at + length - 0x80], "big"), at + length - 0x80
        if at + length > len(der):
            raise ValueError
        found.append((tag, der[at : at + length]))
        at += length
    return found


def name_in(der: bytes) -> Name:
    pairs = [items(pair) for _, part in items(der) for _, pair in items(part)]
    return tuple((kind[1], value[1]) for kind, value in pairs)


def dates_in(fields: list[Item]) -> list[int]:
    forms = {UTC_TIME: "%y%m%d%H%M%SZ", GENERALIZED_TIME: "%Y%m%d%H%M%SZ"}
    return [calendar.timegm(time.strptime(text.decode(), forms[tag])) for tag, text in fields if tag in forms]


def certificate_in(signed_part: bytes) -> Certificate:
    fields = items(items(signed_part, 1)[0][1])
    serial, _, issuer, validity, subject = (content for _, content in fields[fields[0][0] != INTEGER :][:5])
    names = [value for kind, value in name_in(subject) if kind == COMMON_NAME]
    return Certificate((name_in(issuer), serial), names[0] if names else b"", dates_in(items(validity)))


def list_in(signed_part: bytes) -> RevocationList:
    fields = items(items(signed_part, 1)[0][1])
    _, issuer, *rest = (content for tag, content in fields if tag == SEQUENCE)
    serials = [items(entry, 1)[0][1] for entries in rest for _, entry in items(entries)]
    return RevocationList(name_in(issuer), serials, dates_in(fields))


def blocks(pem: str, label: str) -> list[bytes]:
    return [
        base64.b64decode(body) for body in re.findall(f"(?s)-----BEGIN {label}-----(.*?)-----END {label}-----", pem)
    ]


def certificates(pem: str) -> list[Certificate]:
    return [certificate_in(items(block)[0][1]) for block in blocks(pem, "CERTIFICATE")]


def lists(pem: str) -> list[RevocationList]:
    return [list_in(items(block)[0][1]) for block in blocks(pem, "X509 CRL")]


def revoked(pem: str) -> set[Identity]:
    return {(one.issuer, serial) for one in lists(pem) for serial in one.serials}
