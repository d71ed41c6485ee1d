"""Many MQTT 3.1.1 clients that never reconnect. Usage: fleet.py HOST. It answers each line of JSON with one.

A client is `{"id", "user", "password"}` for port 1883, or `{"id", "certificate"}` for port 8883, where the certificate
is the name of two files in the working directory.
"""

from __future__ import annotations

import asyncio
import json
import ssl
import struct
import sys
import time
from collections import Counter
from contextlib import suppress
from typing import Any

CONNECT, PUBLISH, PUBACK, SUBSCRIBE = 0x10, 0x32, 0x40, 0x82
acknowledged: set[bytes] = set()
clients: dict[str, Client] = {}
publishers: list[asyncio.Task[None]] = []
tries: Counter[str] = Counter()
is_stopping = False


def prefixed(text: str) -> bytes:
    return struct.pack(">H", len(text.encode())) + text.encode()


class Client:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer
        self.received: set[bytes] = set()
        self.answers: asyncio.Queue[bytes] = asyncio.Queue()
        self.listening = asyncio.create_task(self.listen())

    def send(self, kind: int, body: bytes) -> None:
        head, left = bytes([kind]), len(body)
        while left or len(head) == 1:
            left, digit = divmod(left, 128)
            head += bytes([digit | (0x80 if left else 0)])
        self.writer.write(head + body)

    async def ask(self, kind: int, body: bytes) -> bytes:
        """A closed connection answers with nothing."""
        if self.listening.done():
            return b""
        self.send(kind, body)
        return await self.answers.get()

    async def listen(self) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            while True:
                kind, length = (await self.reader.readexactly(1))[0], 0
                for shift in (0, 7, 14, 21):
                    digit = (await self.reader.readexactly(1))[0]
                    length |= (digit & 0x7F) << shift
                    if digit < 0x80:
                        break
                body = await self.reader.readexactly(length)
                if kind >> 4 != PUBLISH >> 4:
                    self.answers.put_nowait(body)
                    continue
                end = 2 + int.from_bytes(body[:2], "big")
                self.received.add(body[end + 2 :].strip())
                self.send(PUBACK, body[end : end + 2])
        self.answers.put_nowait(b"")

    async def publish(self, topic: str, message: bytes, size: int = 0) -> None:
        if await self.ask(PUBLISH, prefixed(topic) + b"\0\1" + message.ljust(size)) and topic.startswith("units/"):
            acknowledged.add(message)


async def log_in(who: dict[str, Any]) -> Client | None:
    context = None
    if name := who.get("certificate"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.load_cert_chain(f"{name}.crt", f"{name}.key")
    try:
        client = Client(*await asyncio.open_connection(sys.argv[1], 8883 if context else 1883, ssl=context))
    except OSError:
        return None
    login = [] if context else [who["user"], who["password"]]
    flags = (0xC0 if login else 0) | (0 if who.get("persistent") else 2)
    answer = await client.ask(
        CONNECT, prefixed("MQTT") + bytes([4, flags, 0, 0]) + b"".join(map(prefixed, [who["id"], *login]))
    )
    if answer[1:] != b"\0":
        client.writer.close()
        return None
    for topic in who.get("topics", []):
        await client.ask(SUBSCRIBE, b"\0\1" + prefixed(topic) + b"\1")
    return client


async def connect(who: list[dict[str, Any]]) -> int:
    """Gives the number that got in."""
    count = 0
    for one in who:
        if client := await log_in(one):
            clients[one["id"]], count = client, count + 1
    return count


async def leave(id: str) -> None:
    client = clients.pop(id)
    client.writer.close()
    await client.listening


async def accepts(who: dict[str, Any]) -> bool:
    if client := await log_in(who):
        client.writer.close()
    return bool(client)


async def keep_publishing(topics: dict[str, str], period: float) -> None:
    async def publish(id: str, offset: float) -> None:
        await asyncio.sleep(offset)
        while not is_stopping and not clients[id].listening.done():
            await clients[id].publish(topics[id], f"{id} {time.time_ns()}".encode())
            await asyncio.sleep(period)

    publishers.extend(asyncio.create_task(publish(id, period * at / len(topics))) for at, id in enumerate(topics))


async def publish(id: str, topic: str, count: int, size: int, rate: int) -> None:
    """A rate of 0 is as fast as the broker answers."""
    start = time.monotonic()
    for number in range(count):
        await clients[id].publish(topic, f"{id} {time.time_ns()}".encode(), size)
        if rate:
            await asyncio.sleep(start + number / rate - time.monotonic())


async def keep_trying(who: list[dict[str, Any]], trespasser: str, topic: str) -> None:
    """Logs in as those who must be refused, and publishes where that is forbidden."""

    async def attempt() -> None:
        while not is_stopping:
            await clients[trespasser].publish(topic, b"trespass")
            tries.update(["accepted" if await accepts(one) else "refused" for one in who])
            await asyncio.sleep(0.01)

    publishers.append(asyncio.create_task(attempt()))


async def stop() -> dict[str, int]:
    global is_stopping
    is_stopping = True
    await asyncio.gather(*publishers)
    return {"acknowledged": len(acknowledged), **tries}


async def dropped() -> list[str]:
    return sorted(id for id, client in clients.items() if client.listening.done())


async def received(id: str) -> int:
    return len(clients[id].received)


async def missing(id: str) -> int:
    return len(acknowledged - clients[id].received)


async def main() -> None:
    while line := await asyncio.to_thread(sys.stdin.readline):
        name, *arguments = json.loads(line)
        print(json.dumps(await globals()[name](*arguments)), flush=True)


asyncio.run(main())
