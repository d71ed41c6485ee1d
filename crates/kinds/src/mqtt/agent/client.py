"""As much of an MQTT client as the checks need."""

from __future__ import annotations

import base64
import secrets
import socket
import ssl
import struct
from contextlib import closing
from pathlib import Path

from home import HOST, PERIOD

CONNECT, CONNACK, PUBLISH_ONCE, SUBSCRIBE, UNSUBSCRIBE, DISCONNECT = 0x10, 0x20, 0x32, 0x82, 0xA2, 0xE0
TLS_VERSIONS = {"tlsv1.2": ssl.TLSVersion.TLSv1_2, "tlsv1.3": ssl.TLSVersion.TLSv1_3}


def prefixed(text: str) -> bytes:
    return struct.pack(">H", len(text.encode())) + text.encode()


def tls_context(certificate: list[Path] | None = None, version: str | None = None) -> ssl.SSLContext:
    """The certificate names the address that clients use, which a new broker does not have yet."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate[0], certificate[1], password="")
    if version:
        context.minimum_version = context.maximum_version = TLS_VERSIONS[version]
    return context


def probe(port: int) -> None:
    """The kernel accepts connections for a broker that hangs. Only a live one closes them."""
    with socket.create_connection((HOST, port), timeout=PERIOD * 2) as stream:
        try:
            stream.shutdown(socket.SHUT_WR)
            stream.recv(1)
        except socket.timeout:
            raise
        except OSError:
            pass  # It has closed first, as a full broker does.


class Client:
    def __init__(self, port: int, protocol: str, context: ssl.SSLContext | None = None, host: str = HOST) -> None:
        self.stream = socket.create_connection((host, port), timeout=10)
        self.is_websocket = protocol in ("ws", "wss")
        self.unread = b""
        if protocol in ("tls", "wss"):
            self.stream = (context or tls_context()).wrap_socket(self.stream)
        if self.is_websocket:
            self.upgrade()

    def upgrade(self) -> None:
        key = base64.b64encode(secrets.token_bytes(16)).decode()
        self.stream.sendall(
            f"GET /mqtt HTTP/1.1\r\nHost: {HOST}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            f"Sec-WebSocket-Key: {key}\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n".encode()
        )
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += self.read_raw(1)
        if b" 101 " not in head.splitlines()[0]:
            raise OSError("the listener does not speak WebSocket")

    def read_raw(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            chunk = self.stream.recv(count - len(data))
            if not chunk:
                raise ConnectionResetError("the broker closed the connection")
            data += chunk
        return data

    def read(self, count: int) -> bytes:
        while self.is_websocket and len(self.unread) < count:
            kind, length = self.read_raw(2)
            if kind & 8:
                raise ConnectionResetError("the broker closed the WebSocket")
            if length >= 126:
                length = int.from_bytes(self.read_raw(2 if length == 126 else 8), "big")
            self.unread += self.read_raw(length)
        data, self.unread = self.unread[:count], self.unread[count:]
        return data or self.read_raw(count)

    def receive(self) -> tuple[int, bytes]:
        kind, length = self.read(1)[0], 0
        for shift in (0, 7, 14, 21):
            digit = self.read(1)[0]
            length |= (digit & 0x7F) << shift
            if digit < 0x80:
                break
        return kind, self.read(length)

    def ask(self, kind: int, body: bytes) -> tuple[int, bytes]:
        """Sends a packet, and gives the next one. A closed connection reads as DISCONNECT."""
        packet, left = bytes([kind]), len(body)
        while left or len(packet) == 1:
            left, digit = divmod(left, 128)
            packet += bytes([digit | (0x80 if left else 0)])
        packet += body
        if self.is_websocket:
            length = bytes([0x80 | len(packet)]) if len(packet) < 126 else b"\xfe" + struct.pack(">H", len(packet))
            # A mask of zeros leaves the payload as it is.
            packet = b"\x82" + length + bytes(4) + packet
        try:
            self.stream.sendall(packet)
            return self.receive()
        except ConnectionError:
            return DISCONNECT, b""

    def log_in(self, login: list[str], properties: bytes | None = None, is_clean: bool = True, id: str = "") -> bool:
        """`login` is a user and a password, or nothing. With `properties` it speaks MQTT 5, and otherwise 3.1.1."""
        flags = (0xC0 if login else 0) | (0x02 if is_clean else 0)
        head = prefixed("MQTT") + bytes([4 if properties is None else 5, flags, 0, 60])
        head += b"" if properties is None else bytes([len(properties)]) + properties
        names = [id or f"check{secrets.token_hex(8)}", *login]
        kind, answer = self.ask(CONNECT, head + b"".join(map(prefixed, names)))
        return kind == CONNACK and answer[1] == 0

    def may_publish(self, topic: str) -> bool:
        """Only MQTT 5 tells."""
        kind, answer = self.ask(PUBLISH_ONCE, prefixed(topic) + b"\0\1\0")
        return kind != DISCONNECT and answer[2:3] < b"\x80"

    def may_subscribe(self, topic: str) -> bool:
        kind, answer = self.ask(SUBSCRIBE, b"\0\1\0" + prefixed(topic) + b"\0")
        return kind != DISCONNECT and answer[-1] < 0x80

    def close(self) -> None:
        self.stream.close()


def take_over(port: int, protocol: str, login: list[str], id: str, expiry: int) -> None:
    """Disconnects a client by resuming its session, which then waits `expiry` seconds for it with its queue."""
    # With a receive maximum of one, the broker sends one message at most, and sends it again to the next client.
    properties = b"\x11" + struct.pack(">I", expiry) + b"\x21\0\1"
    with closing(Client(port, protocol)) as client:
        if not client.log_in(login, properties, is_clean=False, id=id):
            raise OSError("a session cannot be resumed")
