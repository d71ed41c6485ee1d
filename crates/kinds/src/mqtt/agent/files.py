"""The broker's files, and the secrets in them. On EC2 this needs the AWS CLI."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
import os
import re
import secrets
import subprocess
import sys
import urllib.request
from typing import Any

import bridges
from home import BRIDGES_HELD, CONFIG, HOME, LAUNCH, Failure, load


def aws(*arguments: str) -> Any:
    command = ["aws", "--region", LAUNCH["region"], "--output", "json", *arguments]
    environment = {**os.environ, "AWS_MAX_ATTEMPTS": "8"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if result.returncode != 0:
        raise Failure(" ".join(result.stderr.split()))
    return json.loads(result.stdout)


def fetch(field: str, pin: dict[str, Any]) -> str:
    if "value" in pin:
        value = pin["value"]
    elif pin["isParameter"]:
        name = f"--name={pin['id']}:{pin['version']}"
        value = aws("ssm", "get-parameter", name, "--with-decryption")["Parameter"]["Value"]
    else:
        secret = [f"--secret-id={pin['id']}", f"--version-id={pin['version']}"]
        value = aws("secretsmanager", "get-secret-value", *secret).get("SecretString")
    if pin["jsonKey"] is not None:
        try:
            value = json.loads(value)[pin["jsonKey"]]
        except (ValueError, LookupError, TypeError):
            raise Failure(f"the secret of {field} is not JSON with that jsonKey") from None
    if not isinstance(value, str) or not value:
        raise Failure(f"the secret of {field} is not text")
    if field.startswith("spec.users.") and not value.isprintable():
        raise Failure(f"the password of {field} has a line break or another control character")
    if field.startswith("spec.emqx.dashboard.") and not re.fullmatch(r"(?=.*[A-Za-z])(?=.*\d)[!-~]{8,64}", value):
        raise Failure(
            f"the password of {field} needs 8 to 64 ASCII characters, with a letter and a digit, and no space"
        )
    # Saved on Windows, it would start with a mark that no engine skips.
    return value.lstrip("\ufeff").replace("\r\n", "\n") if field.startswith("spec.extraConfigFrom") else value


def encode(field: str, value: str, encoding: str) -> str:
    if encoding == "json":
        return json.dumps(value, ensure_ascii=False)
    if encoding == "quoted":
        if '"' in value or "\\" in value:
            raise Failure(f"the password of {field} has a double quote or a backslash, which this engine cannot read")
        return f'"{value}"'
    if encoding == "mosquitto-hash":
        salt = secrets.token_bytes(12)
        hashed = hashlib.pbkdf2_hmac("sha512", value.encode(), salt, 101)
        return f"$7$101${base64.b64encode(salt).decode()}${base64.b64encode(hashed).decode()}"
    return value


def read_revision() -> Any:
    """A pod has it at hand. An instance has it packed, in its user data or in a secret."""
    if "revision" in LAUNCH:
        return LAUNCH["revision"]
    packed = LAUNCH["packed"]
    if packed is None:
        packed = aws("secretsmanager", "get-secret-value", f"--secret-id={LAUNCH['packedIn']}")["SecretString"]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def render(role: str = "member") -> None:
    """In a trial, it leaves a note if there are bridges to be started later."""
    bundle, values = load("bundle"), load("secrets")

    def fill(piece: Any) -> str:
        if isinstance(piece, str):
            return piece
        field = piece.get("secret") or piece["random"]
        return encode(field, values[field], piece.get("encoding", "raw"))

    texts = {name: "".join(map(fill, pieces)) for name, pieces in bundle["files"].items()}
    (CONFIG / "plugins").mkdir(parents=True, exist_ok=True)
    holds_bridges = role == "trial" and bridges.hold(bundle["engine"], texts)
    for name, text in texts.items():
        (CONFIG / name).write_bytes(text.encode())
    if holds_bridges:
        BRIDGES_HELD.touch()
    else:
        BRIDGES_HELD.unlink(missing_ok=True)


def unpack(role: str = "member") -> None:
    """Writes the bundle's files, with the pinned version of each secret filled in."""
    revision = read_revision()
    values = {field: fetch(field, pin) for field, pin in revision["secrets"].items()}
    values.update(LAUNCH.get("generated") or {name: secrets.token_hex(24) for name in ("api", "cookie", "dashboard")})
    (HOME / "bundle.json").write_text(json.dumps(revision["bundle"]))
    (HOME / "secrets.json").write_text(json.dumps(values))
    render(role)
    for plugin in revision["bundle"]["plugins"]:
        with urllib.request.urlopen(plugin["url"], timeout=60) as reply:
            package = reply.read()
        if hashlib.sha256(package).hexdigest() != plugin["sha256"]:
            raise Failure(f"the plugin {plugin['name']} does not have the declared sha256")
        (CONFIG / "plugins" / f"{plugin['name']}.tar.gz").write_bytes(package)


def redact() -> None:
    text = sys.stdin.buffer.read().decode(errors="replace")
    values = load("secrets") if (HOME / "secrets.json").exists() else {}
    lines = {line for value in values.values() for line in value.splitlines() if line.strip()}
    # An engine quotes one word of a setting, and that may be the password.
    config = " ".join(value for field, value in values.items() if field.startswith("spec.extraConfigFrom"))
    lines.update(re.findall(r'[^\s"=,{}\[\]]{4,}', config))
    for line in sorted(lines | {json.dumps(line)[1:-1] for line in lines}, key=len, reverse=True):
        text = text.replace(line, "(hidden)")
    sys.stdout.buffer.write(text.encode())
