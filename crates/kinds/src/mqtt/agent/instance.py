"""What only an EC2 instance needs."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from check import silence
from credentials import is_reloaded
from home import BRIDGES_HELD, CONFIG, HOME, LAUNCH, LONGEST_SILENCE, PATIENCE, PERIOD, Failure, fetch_nearby, load

EMQX_ON_ONE_NODE = [
    # The image would name the node after its address, and the data directory is tied to that name.
    "--env=EMQX_NODE_NAME=emqx@127.0.0.1",
    "--env=EMQX_RPC__LISTEN_ADDRESS=127.0.0.1",
    "--env=ERL_FLAGS=-kernel inet_dist_use_interface {127,0,0,1}",
]


def docker_arguments(data: str) -> None:
    bundle = load("bundle")
    (HOME / "data-directory").write_text(data)
    mounts = {str(CONFIG): "/etc/brokerkeeper", data: bundle["dataDirectory"]}
    mounts.update({str(CONFIG / name): target for name, target in bundle["placedFiles"].items()})
    # Unlike --volume, --mount fails when the data volume is not there, and makes no empty directory.
    arguments = [f"--mount=type=bind,source={source},target={target}" for source, target in mounts.items()]
    arguments += EMQX_ON_ONE_NODE if bundle["engine"] == "emqx" else []
    command = (BRIDGES_HELD.exists() and bundle.get("trialCommand")) or bundle["command"]
    wrapper = ["sh", "/etc/brokerkeeper/.start"] if is_reloaded() else []
    print("\n".join([*arguments, bundle["image"], *wrapper, *command]))


def get(key: str) -> None:
    value = LAUNCH[key] if key in LAUNCH else load("bundle").get(key)
    print("" if value is None else value)


def wait_for_address() -> None:
    """The broker's private address moves when this instance takes over. The first instance has none to wait for."""
    is_disabled = os.environ.get("AWS_EC2_METADATA_DISABLED") == "true"
    service = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "" if is_disabled else "http://169.254.169.254")
    while service and LAUNCH["privateAddress"]:
        with suppress(OSError):
            token = fetch_nearby("PUT", f"{service}/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"})
            data, login = f"{service}/latest/meta-data", {"X-aws-ec2-metadata-token": token.decode()}
            mac = fetch_nearby("GET", f"{data}/mac", login).decode()
            held = fetch_nearby("GET", f"{data}/network/interfaces/macs/{mac}/local-ipv4s", login).decode()
            if LAUNCH["privateAddress"] in held.split():
                return
        time.sleep(1)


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
