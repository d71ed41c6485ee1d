"""Keeps the bridges of a revision that is only being proved from connecting, where they would displace the real ones.

They still stand in the configuration, so the engine reads them. EMQX has a command of its own for this.
"""

from __future__ import annotations

import re
from pathlib import Path

from home import CONFIG

# What to look for, and what to put in its place. Nothing listens on port 1.
ADDRESSES = {
    "mosquitto": (r"(?m)^(\s*address(?:es)?[ \t]).*", r"\g<1>127.0.0.1:1"),
    "nanomq": (r'(\bserver"?\s*[=:]\s*)"([\w+-]+://)?[^"]*"', r'\1"\g<2>127.0.0.1:1"'),
    "emqx": (r"\b(connectors|bridges|links)\b", r"\1"),
}


def hold(engine: str, texts: dict[str, str]) -> bool:
    """Changes the files' texts, by name. True if they have a bridge."""

    def copy_of(include: re.Match[str]) -> str:
        name = f".included-{len(texts)}"
        if not Path(include[2]).is_dir():
            return include[0]
        (CONFIG / name).mkdir(exist_ok=True)
        texts[f"{name}/.keep"] = ""
        texts.update({f"{name}/{file.name}": file.read_text() for file in Path(include[2]).glob("*.conf")})
        return f"{include[1]}/etc/brokerkeeper/{name}"

    if engine == "mosquitto":
        texts["mosquitto.conf"] = re.sub(r"(?m)^(\s*include_dir[ \t]+)(\S+)", copy_of, texts["mosquitto.conf"])
    found = 0
    for name, text in texts.items():
        texts[name], count = re.subn(*ADDRESSES[engine], text)
        found += count
    return found > 0
