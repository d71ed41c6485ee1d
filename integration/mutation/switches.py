"""Builds one program that holds every mutant of a sample, each behind a switch.

A build for each mutant would take minutes. Here `a == b` becomes `if is_on(7) { a != b } else { a == b }`.
"""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

# The program writes down each switch that it finds on, so that a search can leave out the mutants that never ran.
RUNTIME = """
#[doc(hidden)]
pub fn is_on(mutant: usize) -> bool {
    use std::sync::{LazyLock, Once};
    static ON: LazyLock<Vec<(usize, Once)>> = LazyLock::new(|| {
        let list = std::env::var("MUTANTS_ON").unwrap_or_default();
        list.split_whitespace().map(|number| (number.parse().unwrap(), Once::new())).collect()
    });
    let Ok(at) = ON.binary_search_by_key(&mutant, |(number, _)| *number) else { return false };
    let folder = || std::env::var("MUTANTS_REACHED").unwrap();
    ON[at].1.call_once(|| drop(std::fs::write(format!("{}/{mutant}", folder()), "")));
    true
}
"""
SWITCHABLE = {
    "binary_expression",
    "compound_assignment_expr",
    "unary_expression",
    "match_expression",
    "struct_expression",
}
PACKAGES = ["--package=brokerkeeper-core", "--package=brokerkeeper-kinds", "--package=brokerkeeper-engine"]


@dataclass(frozen=True)
class Mutant:
    number: int
    name: str
    file: str
    start: int
    end: int
    """`start` and `end` are the bytes of the expression or function body that `text` replaces."""
    text: bytes
    is_body: bool


def offset(source: bytes, position: dict[str, int]) -> int:
    lines = source.decode().splitlines(keepends=True)
    row, column = position["line"] - 1, position["column"] - 1
    return len(("".join(lines[:row]) + lines[row][:column]).encode())


def node_at(source: bytes, start: int, end: int) -> Node | None:
    return Parser(Language(tree_sitter_rust.language())).parse(source).root_node.descendant_for_byte_range(start, end)


def expression_around(source: bytes, start: int, end: int) -> Node | None:
    node = node_at(source, start, end)
    while node and node.type not in SWITCHABLE:
        node = None if node.type == "let_chain" else node.parent
    # A new operator may bind differently, so the whole chain is replaced.
    while node and node.type == "binary_expression" and node.parent and node.parent.type == node.type:
        node = node.parent
    return node


def from_listing(number: int, listed: dict[str, Any]) -> Mutant | None:
    """Converts an entry of `cargo mutants --list --json`."""
    source = Path(listed["file"]).read_bytes()
    start, end = (offset(source, listed["span"][side]) for side in ("start", "end"))
    text, is_body = listed["replacement"].encode(), listed["genre"] == "FnValue"
    if not is_body and listed["genre"] != "MatchArmGuard":
        node = expression_around(source, start, end)
        if node is None:
            return None
        text = source[node.start_byte : start] + text + source[end : node.end_byte].removeprefix(b",")
        start, end = node.start_byte, node.end_byte
    return Mutant(number, listed["name"], listed["file"], start, end, text, is_body)


def switched(source: bytes, mutants: list[Mutant], start: int, end: int) -> bytes:
    """Returns that part of the source, with the switches. Outer mutants come first in the list."""
    if not mutants:
        return source[start:end]
    first, *others = mutants
    inside = [mutant for mutant in others if mutant.start < first.end]
    original = switched(source, inside, first.start, first.end)
    crate = b"crate" if first.file.startswith("crates/core/") else b"brokerkeeper_core"
    condition = b"if %s::is_on(%d)" % (crate, first.number)
    if first.is_body:
        text = b"%s { return %s; } %s" % (condition, first.text, original)
    else:
        text = b"%s { %s } else { %s }" % (condition, first.text, original)
        text = text if original.startswith(b"match ") else b"(%s)" % text
    return source[start : first.start] + text + switched(source, others[len(inside) :], first.end, end)


def write(copy: Path, files: set[str], mutants: list[Mutant]) -> None:
    for file in files | {"crates/core/src/lib.rs"}:
        source = Path(file).read_bytes()
        own = [mutant for mutant in mutants if mutant.file == file]
        own.sort(key=lambda mutant: (mutant.start, -mutant.end, not mutant.is_body))
        # Only a full build finds such a mutant, and it would end there.
        text = b"#![allow(arithmetic_overflow, unconditional_panic)]" + switched(source, own, 0, len(source))
        text += RUNTIME.encode() if file.endswith("core/src/lib.rs") else b""
        if text != (copy / file).read_bytes():
            (copy / file).write_bytes(text)


def cargo(copy: Path, *arguments: str) -> list[dict[str, Any]]:
    command = ["cargo", *arguments, "--target-dir=../target", "--message-format=json"]
    output = subprocess.run(command, cwd=copy, stdout=subprocess.PIPE, check=False).stdout
    return [json.loads(line) for line in output.splitlines()]


def blamed(copy: Path, error: dict[str, Any]) -> int:
    """Returns the last mutant before the place of a compiler's error, or else the first in that function."""
    span = next(span for span in error["spans"] if span["is_primary"])
    while span["expansion"] and not span["file_name"].startswith("crates/"):
        span = span["expansion"]["span"]
    source, at = (copy / span["file_name"]).read_bytes(), span["byte_start"]
    function = node_at(source, at, at)
    while function and function.type != "function_item":
        function = function.parent
    found = list(re.compile(rb"if \w+::is_on\((\d+)\)").finditer(source, function.start_byte if function else 0))
    before = [switch for switch in found if switch.start() <= at + 1]
    return int((before[-1] if before else found[0])[1])


def build(copy: Path, drawn: list[Mutant], size: int) -> tuple[list[Mutant], list[tuple[Path, Path]]]:
    """Returns the first `size` mutants that compile, and each test program with the folder that it runs in."""
    files = {mutant.file for mutant in drawn}
    while True:
        write(copy, files, drawn)
        messages = [line["message"] for line in cargo(copy, "check", "--keep-going", *PACKAGES) if "message" in line]
        errors = [message for message in messages if message["level"] == "error" and message["spans"]]
        if not errors:
            break
        broken = {blamed(copy, error) for error in errors}
        drawn = [mutant for mutant in drawn if mutant.number not in broken]
        print(f"{len(broken)} mutants do not compile, and {len(drawn)} are left.", flush=True)
    write(copy, files, drawn[:size])
    built = cargo(copy, "test", "--no-run", "--config=profile.dev.debug=false")
    if not built[-1]["success"]:
        raise SystemExit(f"The mutants in {copy} do not build.")
    tests = [line for line in built if line.get("executable") and line["profile"]["test"]]
    return drawn[:size], [(Path(line["executable"]), Path(line["manifest_path"]).parent) for line in tests]
