"""Runs beside the broker, on Python 3.9 or later: `agent.py HOME COMMAND [ARGUMENT...]`."""

import importlib
import sys

from home import HOME, Failure

# Each placement has only the modules that it needs.
MODULES = {
    **dict.fromkeys(["render", "redact"], "files"),
    **dict.fromkeys(["unpack", "check_dates", "print_dates", "align", "prove"], "boot"),
    "follow": "reloads",
    "serve_metrics": "metrics",
    **dict.fromkeys(["prepare", "vouch"], "pod"),
    "evacuate": "cluster",
}

if __name__ == "__main__":
    name = sys.argv[2].replace("-", "_")
    try:
        getattr(importlib.import_module(MODULES.get(name, "instance")), name)(*sys.argv[3:])
    except (Failure, OSError) as failure:
        (HOME / "reason").write_text(str(failure))
        sys.exit(str(failure))
