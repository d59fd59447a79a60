"""Test hosts in network namespaces, and a cluster set up on them as on real machines."""

import os

from harness.cluster import Cluster
from harness.programs import ASHLAR, DATANODE, NAMENODE, SOURCE, run, set_options


class Hosts:
    """Hosts h1, h2, ... on a network of their own. Needs root."""

    def __init__(self):
        prefix = f"BENCH_PREFIX=ashlar-test-{os.getpid()}"
        self._script = ["env", prefix, SOURCE / "bench/hosts"]

    def up(self, count):
        run(*self._script, "up", count)

    def down(self):
        run(*self._script, "down")

    def address(self, host):
        return run(*self._script, "addr", host).stdout.strip()

    def on(self, host):
        """The words that go before a command to run it on a host."""
        return [*self._script, "run", host]


class HostCluster(Cluster):
    """Each host has one identity, named after it. Daemons are the nodes h1-nn, h1-dn, ..."""

    def __init__(self, workspace, hosts, namenodes, **settings):
        super().__init__(workspace, workspace.path / "admin.conf")
        self.hosts = hosts
        self.admin_host = namenodes[0]
        self.identities = {}
        peers = [word for host in namenodes for word in ("--namenode", hosts.address(host))]
        run(ASHLAR, "init", self.conf, *peers, *set_options(settings))

    def ashlar(self, *arguments, **options):
        return run(*self.hosts.on(self.admin_host), ASHLAR, "-c", self.conf, *arguments, **options)

    def identity(self, host):
        if host not in self.identities:
            address = self.hosts.address(host)
            self.identities[host] = self.enroll(host, "node", "--address", address)
        return self.identities[host]

    def start_namenode(self, host):
        self._start(f"{host}-nn", host, NAMENODE)

    def start_datanode(self, host, *arguments):
        self._start(f"{host}-dn", host, DATANODE, *arguments)

    def mount_on(self, host, name, *options):
        return self.mount(name, *options, config=self.identity(host), prefix=self.hosts.on(host))

    def _start(self, name, host, program, *arguments):
        data = self.workspace.folder(name)
        command = [*self.hosts.on(host), program, "-c", self.identity(host), "--data", data]
        run(*command, "--format")
        self.nodes[name] = self.workspace.spawn(name, *command, *arguments)
