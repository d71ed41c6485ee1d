"""Reads the value of a secret. On EC2 this needs the AWS CLI."""

from __future__ import annotations

import base64
import gzip
import json
import os
import re
import subprocess
from typing import Any

from home import LAUNCH, Failure


def aws(*arguments: str) -> Any:
    command = ["aws", "--region", LAUNCH["region"], "--output", "json", *arguments]
    environment = {**os.environ, "AWS_MAX_ATTEMPTS": "8"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if result.returncode != 0:
        raise Failure(" ".join(result.stderr.split()))
    return json.loads(result.stdout)


def current_version(secret: str) -> Any:
    return aws("secretsmanager", "get-secret-value", f"--secret-id={secret}")


def unpacked(packed: str) -> Any:
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def fetch(field: str, pin: dict[str, Any]) -> str:
    if "value" in pin:
        value = pin["value"]
    elif pin["isParameter"]:
        name = f"--name={pin['id']}:{pin['version']}"
        value = aws("ssm", "get-parameter", name, "--with-decryption")["Parameter"]["Value"]
    else:
        secret = [f"--secret-id={pin['id']}", f"--version-id={pin['version']}"]
        value = aws("secretsmanager", "get-secret-value", *secret).get("SecretString")
    if pin.get("jsonKey") is not None:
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
    is_lines = field.startswith(("spec.extraConfigFrom", "spec.usersFrom"))
    return value.lstrip("\ufeff").replace("\r\n", "\n") if is_lines else value
