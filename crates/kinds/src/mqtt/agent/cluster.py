"""An EMQX pod among its peers.

A node with no data boots alone, and drops all that it has when it joins. So it must join before it does anything else.
"""

from __future__ import annotations

import json
import re
import socket
import time
import urllib.error
from contextlib import suppress
from pathlib import Path

import emqx_api
from home import CONFIG, LAUNCH

ERLANG_PORT = 4370
# The operator writes this.
MEMBERS = Path("/cluster/members.json")
DATA = Path("/data")


def addresses_of(name: str) -> set[str]:
    return {str(found[4][0]) for found in socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)}


def check_domain() -> None:
    name = LAUNCH["cluster"]["service"]
    try:
        addresses_of(f"{name}.")
    except OSError:
        raise OSError(f"{name} is not in DNS; check it, and spec.kubernetes.clusterDomain") from None


def may_be_running(address: str) -> bool:
    """Only a refusal shows that no node is there."""
    try:
        socket.create_connection((address, ERLANG_PORT), timeout=2).close()
    except ConnectionRefusedError:
        return False
    except OSError:
        pass
    return True


def check_joined() -> None:
    """Its cluster has more than half of the nodes that may be running, so that no two clusters are both ready."""
    check_domain()
    own, pods = addresses_of(socket.gethostname()), addresses_of(LAUNCH["cluster"]["pods"] + ".")
    if not pods.intersection(own):
        raise OSError("DNS does not list this pod yet")
    peers = sum(map(may_be_running, pods.difference(own)))
    members = sum(emqx_api.nodes().values())
    if 2 * members <= peers + 1:
        raise OSError(f"its cluster has {members} of {peers + 1} nodes; they need ports {ERLANG_PORT} and 5369")


def remove_departed() -> None:
    """The count can be a minute old, so DNS has to agree."""
    count = json.loads(MEMBERS.read_text())["count"]
    for node, is_running in emqx_api.nodes().items():
        ordinal = re.match(r"[^.]*-(\d+)\.", node)
        if ordinal and int(ordinal[1]) >= count and not is_running and not is_in_dns(node.split("@")[1]):
            emqx_api.call("DELETE", f"cluster/{node}/force_leave")
            print(f"removed {node} from the cluster", flush=True)


def set_aside_if_removed() -> None:
    """A node that was removed crashes on its old database. With none, it joins and gets the cluster's."""
    removals = json.loads(MEMBERS.read_text())["removed"] if MEMBERS.exists() else {}
    removal, note = removals.get(socket.gethostname().split(".")[0].rsplit("-")[-1]), DATA / "last-removal"
    if removal and not (note.exists() and note.read_text() == str(removal)):
        if (DATA / "mnesia").exists() and not (DATA / f"mnesia.removed-{removal}").exists():
            (DATA / "mnesia").rename(DATA / f"mnesia.removed-{removal}")
        note.write_text(str(removal))


def is_in_dns(name: str) -> bool:
    try:
        addresses_of(f"{name}.")
    except socket.gaierror as error:
        return error.errno != socket.EAI_NONAME
    return True


def evacuate() -> None:
    """Moves the node's clients and sessions to its peers before it stops. The broker's container waits for the file."""
    with suppress(OSError):
        own = emqx_api.own_node()
        if peers := [node for node, is_running in emqx_api.nodes().items() if is_running and node != own]:
            pace = {"wait_health_check": "1s", "conn_evict_rate": 1000, "wait_takeover": "10s", "sess_evict_rate": 1000}
            emqx_api.call("POST", f"load_rebalance/{own}/evacuation/start", {**pace, "migrate_to": peers})
            while emqx_api.call("GET", "load_rebalance/status").get("state") not in ("prohibiting", None):
                time.sleep(1)
    (CONFIG / ".evacuated").touch()


def end_evacuation() -> None:
    """A node with a volume goes on refusing clients after a restart. It is an error to stop what has not started."""
    if LAUNCH["cluster"].get("evacuates"):
        with suppress(urllib.error.HTTPError):
            emqx_api.call("POST", f"load_rebalance/{emqx_api.own_node()}/evacuation/stop")
