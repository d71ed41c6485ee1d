"""What only an EC2 instance needs."""

from __future__ import annotations

import time

from check import silence
from home import CONFIG, LAUNCH, LONGEST_SILENCE, PATIENCE, PERIOD, Failure, load

EMQX_ON_ONE_NODE = [
    # The image would name the node after its address, and the data directory is tied to that name.
    "--env=EMQX_NODE_NAME=emqx@127.0.0.1",
    "--env=EMQX_RPC__LISTEN_ADDRESS=127.0.0.1",
    "--env=ERL_FLAGS=-kernel inet_dist_use_interface {127,0,0,1}",
]


def docker_arguments(data: str) -> None:
    bundle = load("bundle")
    mounts = {str(CONFIG): "/etc/brokerkeeper", data: bundle["dataDirectory"]}
    mounts.update({str(CONFIG / name): target for name, target in bundle["placedFiles"].items()})
    # Unlike --volume, --mount fails when the data volume is not there, and makes no empty directory.
    arguments = [f"--mount=type=bind,source={source},target={target}" for source, target in mounts.items()]
    arguments += EMQX_ON_ONE_NODE if bundle["engine"] == "emqx" else []
    print("\n".join([*arguments, bundle["image"], *bundle["command"]]))


def get(key: str) -> None:
    value = LAUNCH[key] if key in LAUNCH else load("bundle")[key]
    print("" if value is None else value)


def wait_for_silence() -> None:
    answered = time.monotonic()
    while time.monotonic() - answered < LONGEST_SILENCE:
        time.sleep(PERIOD)
        answered = answered if silence() else time.monotonic()


def wait_for_answer() -> None:
    deadline = time.monotonic() + 2 * PATIENCE
    while error := silence():
        if time.monotonic() > deadline:
            raise Failure(f"it does not answer, even after a restart: {error}")
        time.sleep(PERIOD)
