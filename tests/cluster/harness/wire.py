"""Raw frames, as proto/frame.h lays them out, for sending what no real client would."""

import re
import socket
import ssl
import struct
from contextlib import suppress

from harness.programs import SOURCE

HEADER = struct.Struct("<4sBBHiQII")
TIMEOUT_SECONDS = 30

_SCHEMA = (SOURCE / "proto/types.proto").read_text()
OPS = {name: int(number) for name, number in re.findall(r"\bOP_(\w+) = (\d+);", _SCHEMA)}


def frame(op, message=b"", *, magic=b"ASHL", version=1, flags=0, message_bytes=None, data_bytes=0):
    claimed = len(message) if message_bytes is None else message_bytes
    return HEADER.pack(magic, version, flags, op, 0, 1, claimed, data_bytes) + message


def connect(address, source_host=""):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), TIMEOUT_SECONDS, (source_host, 0))


def secure(connection, conf=None):
    """Shake hands as the identity in conf, or with no certificate at all."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_alpn_protocols(["ashlar"])
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    if conf:
        context.load_cert_chain(conf / "cert.pem", conf / "key.pem")
    return context.wrap_socket(connection)


def exchange(connection, request):
    """Send bytes and return the status of the reply, or None if the server hangs up instead."""
    with suppress(ConnectionError, ssl.SSLError), connection.makefile("rb") as replies:
        connection.sendall(request)
        header = replies.read(HEADER.size)
        if header.startswith(b"ASHL"):
            return HEADER.unpack(header)[4]
    return None
