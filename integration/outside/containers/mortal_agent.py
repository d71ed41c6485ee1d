"""Runs one reload of an installed agent, and dies after a number of its steps. Usage: mortal_agent.py HOME STEPS.

A step is a file that it writes outside its trial, or a command that it runs in the broker's container.
"""

from __future__ import annotations

import importlib
import itertools
import os
import sys
from collections.abc import Callable
from typing import Any

steps = itertools.count(1)


def mortal(action: Callable[..., Any]) -> Callable[..., Any]:
    def act(*arguments: Any) -> Any:
        result = action(*arguments)
        if "/staged/" not in str(arguments[0]) and next(steps) == int(sys.argv[2]):
            print("died", flush=True)
            os._exit(1)
        return result

    return act


def report(_: str, failures: dict[str, str]) -> None:
    print("reported", list(failures.values()), flush=True)
    os._exit(0)


sys.path.insert(0, sys.argv[1])
for module, name in [("home", "write"), ("container", "run")]:
    vars(importlib.import_module(module))[name] = mortal(getattr(importlib.import_module(module), name))
reloads = importlib.import_module("reloads")
vars(reloads)["report"] = report
reloads.follow()
