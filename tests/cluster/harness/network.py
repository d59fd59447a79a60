"""Five test hosts whose links and clocks a test controls."""

import os
import struct

from harness.programs import BUILD, run

HOSTS = ("h1", "h2", "h3", "h4", "h5")


def both_ways(side, other_side=HOSTS):
    """The links between two sets of hosts, as pairs of sender and receiver."""
    links = [(a, b) for a in side for b in other_side if b not in side]
    return links + [(b, a) for a, b in links]


class Network:
    """Stands in for Hosts, and adds links that drop packets and clocks that jump."""

    def __init__(self, hosts, workspace):
        hosts.up(len(HOSTS))
        self._hosts = hosts
        self._clocks = workspace.folder("clocks")
        self._filtered = set()
        self.address = {host: hosts.address(host) for host in HOSTS}.get
        for host in HOSTS:
            (self._clocks / host).write_bytes(bytes(16))

    def on(self, host):
        return [
            *self._hosts.on(host),
            "env",
            f"LD_PRELOAD={BUILD}/tests/faults/.libs/skew.so",
            f"SKEW_FILE={self._clocks / host}",
            f"ASAN_OPTIONS={os.environ['ASAN_OPTIONS']}:verify_asan_link_order=0",
        ]

    def set_clock(self, host, wall_skew=0, uptime_skew=0):
        """Put the host's clocks so many seconds ahead of the true ones."""
        with (self._clocks / host).open("r+b") as file:
            file.write(struct.pack("qq", wall_skew, uptime_skew))

    def drop(self, links):
        """Silently lose whatever is sent over these links."""
        for host in {receiver for _, receiver in links}:
            senders = ", ".join(self.address(a) for a, b in links if b == host)
            chain = f"type filter hook input priority 0; ip saddr {{ {senders} }} drop;"
            run(*self._hosts.on(host), "nft", f"table ip cut {{ chain in {{ {chain} }}; }}")
            self._filtered.add(host)

    def heal(self):
        while self._filtered:
            run(*self._hosts.on(self._filtered.pop()), "nft", "delete table ip cut")
