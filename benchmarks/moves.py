"""The mover beside `kafka-reassign-partitions --generate` and a lower bound."""

from __future__ import annotations

import json
import random
import statistics
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import BINARY, TOOLS, Aws, row, simulator

MOVER = Path("target/release/examples/mover").resolve()
GIB = 1 << 30
BATCH = 10

# An index into the partitions, and its new replicas.
Move = tuple[int, list[int]]


@dataclass
class Case:
    before: int
    after: int
    replicas: list[list[int]]
    sizes: list[int]

    def loads(self, replicas: list[list[int]]) -> list[int]:
        """Of the brokers that stay."""
        loads: Counter[int] = Counter()
        for brokers, size in zip(replicas, self.sizes, strict=True):
            loads.update(dict.fromkeys(brokers, size))
        return [loads[broker] for broker in range(1, self.after + 1)]

    def judge(self, moves: list[Move]) -> tuple[float, float]:
        """The bytes that were copied against the bound, and the fullest broker against the mean."""
        replicas, copied = list(self.replicas), 0
        for partition, brokers in moves:
            copied += self.sizes[partition] * len(set(brokers) - set(replicas[partition]))
            replicas[partition] = brokers
        mean = 3 * sum(self.sizes) / self.after
        bound = sum(max(0.0, mean - load) for load in self.loads(self.replicas))
        return copied / bound, max(self.loads(replicas)) / mean

    def mover(self, batch: int | None) -> tuple[Any, float]:
        """Its answer, and its peak of memory in MB."""
        partitions = list(zip(self.replicas, self.sizes, strict=True))
        asked = json.dumps({"before": self.before, "after": self.after, "partitions": partitions, "batch": batch})
        with tempfile.NamedTemporaryFile("r") as peak:
            command = [str(TOOLS / "bin/time"), "--format=%M", f"--output={peak.name}", str(MOVER)]
            return json.loads(subprocess.check_output(command, input=asked, text=True)), int(peak.read()) * 1024 / 1e6


def draw_sizes(topics: list[str], is_skewed: bool, seed: int) -> list[int]:
    """One for each partition, which is given by its topic. Skewed topics lie between 1 MiB and 16 GiB."""
    draw = random.Random(seed)
    of_topic = {topic: 16 * GIB / 2 ** draw.uniform(0, 14) for topic in dict.fromkeys(topics)}
    return [int(of_topic[topic] * draw.uniform(0.5, 1.5)) if is_skewed else GIB for topic in topics]


def generate(aws: Aws, topics: list[str], brokers: int) -> list[list[Any]]:
    """The partitions as they are, and as Kafka's tool would have them."""
    (aws.directory / "topics.json").write_text(json.dumps({"version": 1, "topics": [{"topic": one} for one in topics]}))
    status = subprocess.check_output([BINARY, "status", "--output=json"], env=aws.environment)
    address = json.loads(status)["resources"][0]["endpoints"]["bootstrapBrokerString"]
    command = ["java", "-cp", f"{TOOLS}/kafka/*", "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"]
    command += ["--generate", "--bootstrap-server", address, "--topics-to-move-json-file", "topics.json"]
    command += ["--broker-list", ",".join(str(broker + 1) for broker in range(brokers))]
    output = subprocess.check_output(command, cwd=aws.directory, env=aws.environment, text=True, stderr=subprocess.DEVNULL)
    both = [json.loads(line)["partitions"] for line in output.splitlines() if line.startswith("{")]
    return [sorted(partitions, key=lambda one: (one["topic"], one["partition"])) for partitions in both]


def moves() -> None:
    topics = {count: [f"on-{count}-{number}" for number in range(24)] for count in (3, 6, 9)}
    with simulator(0, "--boot-kafka", str(TOOLS / "kafka")) as aws:
        for count, names in topics.items():
            aws.declare(1, brokers=count)
            with (aws.directory / "fleet.yaml").open("a") as manifest:
                manifest.write("  encryptionInfo: {encryptionInTransit: {clientBroker: PLAINTEXT}}\n")
            aws.run(BINARY, "sync -f fleet.yaml --poll-interval 1s")
            for number, topic in enumerate(names):
                partitions = (4, 10, 16, 30)[number % 4]
                aws.control("create-topic", cluster="cluster-0", topic=topic, partitions=partitions, replicationFactor=3)
        generated = {(before, after): generate(aws, topics[before], after) for before, after in ((3, 6), (6, 9), (9, 6), (6, 3))}
    for (before, after), (current, proposed) in generated.items():
        for is_skewed in (False, True):
            draws = [draw_sizes([one["topic"] for one in current], is_skewed, seed) for seed in range(20 if is_skewed else 1)]
            cases = [Case(before, after, [one["replicas"] for one in current], sizes) for sizes in draws]
            ours = worst([case.judge(case.mover(BATCH)[0]["moves"]) for case in cases])
            theirs = worst([case.judge(list(enumerate(one["replicas"] for one in proposed))) for case in cases])
            result = "copies {:.2f}× the bound, fullest {:.2f}× the mean; Kafka's tool {:.2f}× and {:.2f}×".format(*ours, *theirs)
            row(f"moves from {before} brokers to {after}, {'skewed' if is_skewed else 'even'} sizes", result, "1.1×, 1.1×", max(ours) <= 1.1)


def worst(figures: list[tuple[float, float]]) -> tuple[float, float]:
    return max(copied for copied, _ in figures), max(fullest for _, fullest in figures)


def mover_growth() -> None:
    for before, after in ((30, 60), (60, 45)):
        seconds = {}
        for replicas in (20_000, 200_000):
            count = -(-replicas // 3)
            layout = [[(partition + place) % before + 1 for place in range(3)] for partition in range(count)]
            case = Case(before, after, layout, draw_sizes([str(partition // 25) for partition in range(count)], True, 0))
            runs = [case.mover(None) for _ in range(7)]
            seconds[replicas] = statistics.median(answer["seconds"] for answer, _ in runs)
        (copied, fullest), memory = case.judge(runs[0][0]["moves"]), max(peak for _, peak in runs)
        large, ratio = seconds[200_000], seconds[200_000] / seconds[20_000]
        result = f"{large:.3f} s, {ratio:.1f}× that of a tenth; {memory:.0f} MB; copies {copied:.2f}×, fullest {fullest:.2f}×"
        is_met = large < 1 and memory < 150 and ratio <= 15 and max(copied, fullest) <= 1.1
        row(f"moves of 200,000 replicas, from {before} brokers to {after}", result, "1 s, 15×, 150 MB", is_met)
