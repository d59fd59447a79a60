"""Who may call the gateway, and what each caller may do there."""

import base64
import os
import ssl
import stat
from hashlib import sha1
from xml.etree import ElementTree

import pytest

from harness.programs import ASHLAR, GATEWAY, refusal, run
from harness.waiting import wait_until
from harness.webhdfs import client, token

DENIED = (403, "AccessControlException")


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def test_callers_without_good_credentials_are_refused(monkeypatch, start_cluster, workspace):
    monkeypatch.setenv("ASHLAR_LOG", "debug")
    cluster = start_cluster()
    other = workspace.path / "other"
    run(ASHLAR, "init", other, "--namenode", workspace.unused_address())
    good = token(cluster)
    brief = token(cluster, "--lifetime", "1ms")
    damaged = bytearray(decode(good))
    damaged[damaged.index(b"SWEBHDFS") - 5] ^= 1  # in the signature

    def refused(**credentials):
        answer = client(cluster, **credentials).put("MKDIRS", "/x", **{"user.name": "root"})
        assert answer.error == DENIED
        assert good[100:140] not in answer.message
        return answer.message

    assert "ashlar token" in refused(token=None)
    assert "expired" in refused(token=brief)
    assert "signature" in refused(token=base64.urlsafe_b64encode(damaged).decode())
    assert "another cluster" in refused(token=token(cluster, conf=other))
    assert "another cluster" in refused(identity=other)
    for text in ("x", "%%%", good[:200], "_" * 20_000):
        assert "malformed" in refused(token=text)
    assert "expired" in refused(token=brief, identity=cluster.conf)
    assert os.listdir(cluster.mnt) == []

    assert client(cluster, token=good).put("MKDIRS", "/x").value() is True
    assert client(cluster, identity=cluster.conf).names("/") == ["x"]
    wait_until(lambda: "MKDIRS of /x for admin: 200" in cluster.log("gateway"), "it is logged")
    assert good[100:140] not in cluster.log("gateway")


@pytest.mark.parametrize("proof", ["token", "certificate", "token of a host"])
def test_a_user_acts_under_its_own_permissions(cluster, proof):
    ids = ("--uid", 4001, "--gid", 4001, "--gid", 4500)
    conf = cluster.enroll("alice", "user", *ids)
    root = client(cluster, identity=cluster.conf)
    alice = {
        "token": client(cluster, token=token(cluster, conf=conf)),
        "certificate": client(cluster, identity=conf),
        "token of a host": client(cluster, token=token(cluster, *ids)),
    }[proof]
    root.put("MKDIRS", "/tmp", permission="1777")
    root.create("/tmp/roots", b"root's", permission="666")
    root.create("/secret", b"secret", permission="600")
    root.create("/shared", b"shared", permission="660")
    root.put("SETOWNER", "/shared", group=4500)
    root.create("/closed/file", b"hidden")
    root.put("SETPERMISSION", "/closed", permission="700")
    (cluster.mnt / "link").symlink_to("closed/file")

    alice.create("/tmp/mine/file", b"mine")
    assert (root.status("/tmp/mine/file")["owner"], root.status("/tmp/mine")["group"]) == (
        "4001",
    ) * 2
    assert alice.status("/tmp/mine")["owner"] == ("4001" if "host" in proof else "alice")
    assert alice.follow("POST", "APPEND", "/shared", b" too").status == 200
    assert alice.read("/shared") == b"shared too"
    assert "link" not in alice.names("/")
    root.create("/tmp/mine/roots/file")

    # data=true is the second request, which must not rely on the first having been made.
    for extra in ({"user.name": "root", "doas": "root"}, {"data": "true"}):
        for method, op, path, params in [
            ("GET", "OPEN", "/secret", {}),
            ("GET", "OPEN", "/secret", {"length": 1}),
            ("GET", "OPEN", "/link", {}),
            ("GET", "GETFILECHECKSUM", "/secret", {}),
            ("GET", "GETFILEBLOCKLOCATIONS", "/secret", {}),
            ("GET", "GETFILESTATUS", "/closed/file", {}),
            ("GET", "LISTSTATUS", "/closed", {}),
            ("GET", "GETCONTENTSUMMARY", "/", {}),
            ("PUT", "CREATE", "/new/file", {}),
            ("PUT", "CREATE", "/shared", {"overwrite": "true"}),
            ("PUT", "CREATE", "/tmp/roots", {"overwrite": "true"}),
            ("PUT", "MKDIRS", "/new", {}),
            ("PUT", "RENAME", "/tmp/roots", {"destination": "/tmp/stolen"}),
            ("PUT", "SETPERMISSION", "/secret", {"permission": "777"}),
            ("PUT", "SETOWNER", "/tmp/mine/file", {"owner": "root"}),
            ("PUT", "SETTIMES", "/secret", {"modificationtime": 0}),
            ("PUT", "SETREPLICATION", "/shared", {"replication": 1}),
            ("POST", "APPEND", "/secret", {}),
            ("POST", "TRUNCATE", "/secret", {"newlength": 0}),
            ("POST", "CONCAT", "/tmp/mine/file", {"sources": "/secret"}),
            ("POST", "CONCAT", "/tmp/mine/file", {"sources": "/shared"}),
            ("DELETE", "DELETE", "/tmp/roots", {}),
            ("DELETE", "DELETE", "/tmp/mine", {"recursive": "true"}),
        ]:
            assert alice.ask(method, op, path, **params, **extra).error == DENIED, (op, path)
    assert alice.read("/tmp/mine/file") == b"mine"
    assert "only as itself" in refusal(
        ASHLAR, "-c", conf, "token", "--uid", 0, "--gid", 0, status=2
    )


def test_hadoop_conf(cluster, workspace):
    out = workspace.path / "it's hadoop"
    cluster.ashlar("hadoop-conf", out)
    cluster.ashlar("hadoop-conf", out, "--lifetime", "1h")
    script = '. "$0/env.sh" && printenv HADOOP_CONF_DIR HADOOP_TOKEN'
    folder, text = run("sh", "-c", script, out).stdout.splitlines()
    assert folder == str(out)
    assert client(cluster, token=text).names("/") == []
    assert decode(text).endswith(b"\x13SWEBHDFS delegation\x12ha-swebhdfs:ashlar")
    site = {
        name.text: value.text for name, value in ElementTree.parse(out / "core-site.xml").getroot()
    }
    only = site["dfs.ha.namenodes.ashlar"]
    assert site[f"dfs.namenode.https-address.ashlar.{only}"] == cluster.address("gateway")
    assert site["parquet.hadoop.vectored.io.enabled"] == "false"
    assert site["ssl.client.truststore.location"] == str(out / "truststore.jks")
    store = (out / "truststore.jks").read_bytes()
    salt = site["ssl.client.truststore.password"].encode("utf-16-be") + b"Mighty Aphrodite"
    assert store[:-20].endswith(ssl.PEM_cert_to_DER_cert((cluster.conf / "ca.pem").read_text()))
    assert store[-20:] == sha1(salt + store[:-20]).digest()
    for path in out.iterdir():
        secret = text.encode() in path.read_bytes()
        assert stat.S_IMODE(path.stat().st_mode) == (0o600 if secret else 0o644)

    assert "not empty" in cluster.ashlar("hadoop-conf", cluster.conf, status=1).stderr
    assert "--lifetime" in cluster.ashlar("token", "--lifetime", "soon", status=2).stderr
    cluster.nodes["gateway"].stop()
    wait_until(lambda: not cluster.status()["gateways"], "the gateway is no longer listed")
    assert "ashlar-gateway" in cluster.ashlar("hadoop-conf", out, status=1).stderr


def test_a_gateway_that_cannot_start_says_why(cluster):
    node = cluster.path / "identities/gateway"
    taken = cluster.address("gateway")
    assert "--role node" in refusal(GATEWAY, "-c", cluster.conf)
    assert taken in refusal(GATEWAY, "-c", node, "--listen", taken)
    assert "certificate" in refusal(GATEWAY, "-c", node, "--advertise", "127.0.0.1")
    assert "--listen" in refusal(GATEWAY, "-c", node, "--listen", "a:b:c:", status=2)
