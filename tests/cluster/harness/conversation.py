"""Requests written in protobuf's text format, to reach the servers' checks past the library's."""

import itertools
import subprocess

from harness import wire
from harness.programs import SOURCE

SCHEMAS = ("proto/namenode.proto", "proto/datanode.proto")


def convert(option, message):
    argv = ["protoc-c", option, *SCHEMAS]
    return subprocess.run(argv, input=message, cwd=SOURCE, capture_output=True, check=True).stdout


class Conversation:
    def __init__(self, address, conf):
        self.connection = wire.secure(wire.connect(address), conf)
        self.replies = self.connection.makefile("rb")
        self.ids = itertools.count(1)

    def close(self):
        self.replies.close()
        self.connection.close()

    def exchange(self, op, kind, text):
        """Returns the reply's status, message and data."""
        message = convert(f"--encode=ash.{kind}", text.encode())
        self.connection.sendall(
            wire.HEADER.pack(b"ASHL", 1, 0, wire.OPS[op], 0, next(self.ids), len(message), 0)
            + message
        )
        *_, status, _, message_bytes, data_bytes = wire.HEADER.unpack(
            self.replies.read(wire.HEADER.size)
        )
        return status, self.replies.read(message_bytes), self.replies.read(data_bytes)

    def ask(self, op, text=""):
        """Ask a NameNode. Returns the status, and the Reply as text if that is 0."""
        status, message, _ = self.exchange(op, "Request", text)
        return status, "" if status else convert("--decode=ash.Reply", message).decode()
