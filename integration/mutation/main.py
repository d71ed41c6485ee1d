"""Draws a sample of cargo-mutants' mutants, and prints those that no test of `cargo test` catches.

Each test runs with all the remaining mutants switched on. If it fails, halving finds one to blame. A mutant counts as
caught only if the test fails with that one alone and passes with none, so that a mistake can only leave one alive.
"""

import argparse
import json
import os
import random
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import switches

FILES = ["crates/core/src/admission/**", "crates/engine/src/**", "crates/kinds/src/msk/**", "crates/kinds/src/mqtt/**"]
# These read manifests, render brokers' files and check that rendering, which is not planning.
NOT_PLANNERS = ["**/manifest.rs", "**/manifest/**", "**/spec.rs", "**/render/**", "**/rendering*", "**/extra_config/**"]
SLOWEST = ("histories::", "random_pairs::", "every_field::")


@dataclass(frozen=True)
class Test:
    program: Path
    folder: Path
    name: str

    def run(self, mutants: set[int]) -> tuple[bool, set[int]]:
        """Returns whether the test passes with these mutants, and which of them it reached."""
        is_slow = self.name.startswith(SLOWEST)
        with tempfile.TemporaryDirectory() as reached:
            variables = {
                "MUTANTS_ON": " ".join(map(str, sorted(mutants))),
                "MUTANTS_REACHED": reached,
                "WAIT_LIMIT": "30" if is_slow else "8",
                "INSTA_UPDATE": "no",
                "INSTA_OUTPUT": "none",
                "INSTA_WORKSPACE_ROOT": str(Path.cwd()),
                "RUST_BACKTRACE": "0",
                "CARGO_MANIFEST_DIR": str(self.folder),
            }
            seconds = 150 if is_slow else 40 if self.program.name.startswith("integration") else 8
            limited = ["prlimit", "--data=3000000000", "timeout", "--signal=KILL", str(seconds)]
            process = subprocess.Popen(
                [*limited, self.program, "--exact", self.name],
                cwd=self.folder,
                env=os.environ | variables,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            passed = process.wait() == 0
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            return passed, set(map(int, os.listdir(reached)))


def list_tests(program: Path, folder: Path) -> list[Test]:
    def names(*flags: str) -> set[str]:
        lines = subprocess.check_output([program, "--list", "--format=terse", *flags], text=True).splitlines()
        return {line.removesuffix(": test") for line in lines}

    return [Test(program, folder, name) for name in sorted(names() - names("--ignored"))]


def find_culprit(test: Test, suspects: set[int], alive: set[int]) -> int | None:
    """Narrows the mutants of a failed run down to one. Another thread may catch some of them meanwhile."""
    while len(suspects) > 1 and suspects <= alive:
        half = set(sorted(suspects)[::2])
        passed, reached = test.run(half)
        suspects = suspects - half if passed else reached
    return min(suspects) if suspects and suspects <= alive else None


def catch(test: Test, alive: set[int], names: dict[int, str]) -> None:
    excused: set[int] = set()
    is_sound = False
    while True:
        passed, reached = test.run(alive - excused)
        if passed or not reached:
            return
        if not is_sound and not (is_sound := test.run(set())[0]):
            return print(f"fails with no mutant: {test.name}", flush=True)
        culprit = find_culprit(test, reached & alive, alive)
        if culprit is None:
            continue
        if test.run({culprit})[0]:
            excused.add(culprit)
        elif culprit in alive:
            alive.discard(culprit)
            print(f"caught {culprit}: {names[culprit]}, by {test.name}", flush=True)


def draw(seed: int, count: int) -> list[switches.Mutant]:
    filters = [f"--file={glob}" for glob in FILES] + [f"--exclude={glob}" for glob in NOT_PLANNERS]
    listing = json.loads(subprocess.check_output(["cargo", "mutants", "--list", "--json", "--workspace", *filters]))
    print(f"cargo-mutants lists {len(listing)} mutants.", flush=True)
    random.Random(seed).shuffle(listing)
    return [mutant for entry in enumerate(listing[:count]) if (mutant := switches.from_listing(*entry))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder for the mutated copy and its build")
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", type=int, nargs="+", help="try only the mutants with these numbers")
    parser.add_argument("--tests", default="", help="run only the tests whose names contain this")
    options = parser.parse_args()

    copy = options.work.resolve() / "source"
    for file in subprocess.check_output(["git", "ls-files"], text=True).splitlines():
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy / file)
    # Some of the mutants do not compile, so more are drawn.
    sample, programs = switches.build(copy, draw(options.seed, options.size * 7 // 4), options.size)
    names = {mutant.number: mutant.name for mutant in sample if not options.only or mutant.number in options.only}
    alive = set(names)

    tests = [test for program in programs for test in list_tests(*program) if options.tests in test.name]
    random.Random(options.seed).shuffle(tests)
    tests.sort(key=lambda test: (test.program.name.startswith("integration"), test.name.startswith(SLOWEST)))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda test: catch(test, alive, names), tests))
    for number in sorted(alive):
        print(f"alive {number}: {names[number]}")
    print(f"{len(alive)} of {len(names)} mutants are alive.")


if __name__ == "__main__":
    main()
