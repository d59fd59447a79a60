"""An operator's mistakes each get one clear message, and change nothing."""

import re
import socket
import stat

import pytest

from harness import mounts
from harness.cluster import Cluster
from harness.files import digest
from harness.programs import ASHLAR, DATANODE, MOUNT, NAMENODE, refusal, run
from harness.waiting import wait_until

each_daemon = pytest.mark.parametrize("daemon", [NAMENODE, DATANODE], ids=["namenode", "datanode"])


class Node:
    """The only node of a new cluster, with nothing running yet."""

    def __init__(self, workspace, name, address=None):
        self.address = address or workspace.unused_address()
        self.host = self.address.split(":")[0]
        self.cluster = Cluster(workspace, workspace.path / f"{name}-admin.conf")
        run(ASHLAR, "init", self.cluster.conf, "--namenode", self.address)
        self.conf = self.cluster.enroll(name, "node", "--address", self.host)
        self.data = workspace.folder(f"{name}-data")

    def command(self, daemon, data=None):
        return [daemon, "-c", self.conf, "--data", data or self.data, "--listen", self.address]

    def format(self, daemon):
        run(*self.command(daemon), "--format")


@pytest.fixture
def node(workspace):
    return Node(workspace, "ours")


def complaint(*argv):
    """The one line with which a command fails."""
    (line,) = refusal(*argv, timeout=60).splitlines()
    return line


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("wire = rot13", ["wire", "tls", "plain"]),
        ("block_size = 1K", ["block_size", "1M"]),
        ("replication = 0", ["replication", "1", "16"]),
        ("heartbeat = soon", ["heartbeat", "ms"]),
        ("blok_size = 4M", ["blok_size", "block_size"]),
        ("no equals sign", ["="]),
    ],
)
def test_wrong_setting_names_its_file_line_and_accepted_values(node, workspace, line, words):
    path = node.conf / "ashlar.conf"
    lines = [*path.read_text().splitlines(), line]
    path.write_text("\n".join(lines) + "\n")
    for command in (
        node.command(NAMENODE),
        node.command(DATANODE),
        [ASHLAR, "-c", node.conf, "status"],
        [MOUNT, ":/", workspace.folder("point"), "-o", f"config={node.conf}"],
    ):
        _, place, rest = complaint(*command).partition(f"{path}:{len(lines)}")
        assert place
        assert all(word in rest for word in words), rest


def test_wrong_setting_on_the_command_line_makes_nothing(workspace):
    target = workspace.path / "target"
    for command in (["init", "--namenode", workspace.unused_address()], ["local", "up"]):
        message = refusal(ASHLAR, *command, target, "--set", "wire=rot13", status=2)
        assert re.search("wire.*tls.*plain", message)
        assert not target.exists()


def test_init_and_enroll_overwrite_no_identity(node):
    before = [digest(node.cluster.conf), digest(node.conf)]
    init = ["init", node.cluster.conf, "--namenode", node.address]
    assert str(node.cluster.conf) in complaint(ASHLAR, *init)
    enroll = ["enroll", node.conf, "--role", "host", "--name", "other"]
    assert str(node.conf) in complaint(ASHLAR, "-c", node.cluster.conf, *enroll)
    assert [digest(node.cluster.conf), digest(node.conf)] == before


def test_private_keys_are_private_whatever_the_umask(workspace):
    admin, host = workspace.path / "admin", workspace.path / "host"
    careless = ["sh", "-c", 'umask 0 && exec "$@"', "sh", ASHLAR]
    run(*careless, "init", admin, "--namenode", workspace.unused_address())
    run(*careless, "-c", admin, "enroll", host, "--role", "host", "--name", "host")
    modes = {
        str(path.relative_to(workspace.path)): stat.S_IMODE(path.stat().st_mode)
        for path in [*admin.iterdir(), *host.iterdir()]
        if "PRIVATE KEY" in path.read_text()
    }
    assert modes == {"admin/ca-key.pem": 0o600, "admin/key.pem": 0o600, "host/key.pem": 0o600}


@each_daemon
def test_unprepared_folder_is_not_written_to(node, daemon):
    for folder in (node.data, node.data / "absent"):
        message = complaint(*node.command(daemon, folder))
        assert str(folder) in message
        assert "--format" in message
    assert digest(node.data) == {}


@each_daemon
def test_format_spares_a_folder_with_anything_in_it(node, daemon, workspace):
    private = workspace.folder("private")
    (private / "thesis").write_text("the only copy")
    node.format(daemon)
    for folder in (private, node.data):
        before = digest(folder)
        assert str(folder) in complaint(*node.command(daemon, folder), "--format")
        assert digest(folder) == before


@each_daemon
def test_folder_of_another_cluster_is_left_alone(node, daemon, workspace):
    other = Node(workspace, "theirs")
    other.format(daemon)
    before = digest(other.data)
    assert re.search(f"{other.data}.*cluster", complaint(*node.command(daemon, other.data)))
    assert digest(other.data) == before


@each_daemon
def test_folder_of_the_other_daemon_is_left_alone(node, daemon):
    node.format(DATANODE if daemon == NAMENODE else NAMENODE)
    before = digest(node.data)
    assert str(node.data) in complaint(*node.command(daemon))
    assert digest(node.data) == before


@pytest.mark.parametrize("name", ["nn1", "dn1"])
def test_folder_in_use(cluster, a, workspace, name):
    (a / "file").write_text("text")
    elsewhere = {cluster.address(name): workspace.unused_address()}
    twin = [elsewhere.get(word, word) for word in cluster.nodes[name].argv]
    assert re.search(f"{cluster.path / name}.* in use", complaint(*twin))
    assert (cluster.mount("B") / "file").read_text() == "text"
    cluster.ashlar("fsck")


@each_daemon
def test_port_in_use(node, daemon):
    node.format(daemon)
    with socket.create_server((node.host, int(node.address.split(":")[1]))):
        message = refusal(*node.command(daemon), timeout=60)
    assert re.search(f"{node.address}.* in use", message.splitlines()[-1])


def test_certificate_of_another_cluster(cluster, a, workspace):
    (a / "file").write_text("text")
    stranger = Node(workspace, "stranger", cluster.address("nn1"))
    point = workspace.folder("point")
    assert "certificate" in complaint(ASHLAR, "-c", stranger.conf, "status")
    assert "certificate" in complaint(MOUNT, ":/", point, "-o", f"config={stranger.conf}")
    assert not mounts.entry(point)

    stranger.address = workspace.unused_address()
    stranger.format(DATANODE)
    datanode = workspace.spawn("stranger", *stranger.command(DATANODE))
    log = workspace.log_path("stranger")
    wait_until(lambda: "certificate" in log.read_text(), "the DataNode says why it cannot join")
    datanode.stop()
    assert [n["name"] for n in cluster.status()["datanodes"]] == ["dn1", "dn2", "dn3"]
    assert (cluster.mount("B") / "file").read_text() == "text"


def test_configuration_folder_with_another_cluster_s_certificate(node, workspace):
    other = Node(workspace, "theirs")
    for name in ("cert.pem", "key.pem"):
        (node.conf / name).write_bytes((other.conf / name).read_bytes())
    assert str(node.conf) in complaint(ASHLAR, "-c", node.conf, "status")
