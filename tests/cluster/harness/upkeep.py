"""What an operator does to the nodes of a local cluster, rightly or wrongly."""

import shutil

from harness.programs import NAMENODE, run
from harness.waiting import wait_until


def roles(cluster):
    return {node["name"]: node["role"] for node in cluster.status()["namenodes"]}


def wait_for_leader(cluster, followers=2):
    """Wait until that many NameNodes follow a leader and vote, and return its name."""

    def leader():
        status = cluster.status()
        voting = [n for n in status["namenodes"] if n["role"] == "follower" and not n["joining"]]
        return len(voting) == followers and status["leader"]

    return wait_until(leader, f"a NameNode leads {followers} others")


def start_namenode(cluster, name):
    """Enroll, format and start a NameNode that is not yet a member. Returns its address."""
    address = cluster.workspace.unused_address()
    conf = cluster.enroll(name, "node", "--address", address.split(":")[0])
    argv = (NAMENODE, "-c", conf, "--data", cluster.path / name, "--listen", address)
    run(*argv, "--format")
    cluster.nodes[name] = cluster.workspace.spawn(name, *argv)
    return address


def wipe(cluster, name):
    """Start a daemon again on a newly formatted folder."""
    cluster.kill(name)
    shutil.rmtree(cluster.path / name)
    run(*cluster.nodes[name].argv, "--format")
    cluster.restart(name)


def wait_for_log(cluster, name, text):
    wait_until(lambda: text in cluster.log(name), f"{name} logs '{text}'")


def replicas(cluster):
    """Every replica's file."""
    return set(cluster.path.glob("dn*/*/*.block"))
