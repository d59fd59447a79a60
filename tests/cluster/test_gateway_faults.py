"""The gateway when clients, other gateways or the cluster fail."""

import http.client
import os
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from harness import webhdfs
from harness.files import MIB
from harness.programs import GATEWAY
from harness.waiting import wait_until
from harness.webhdfs import HADOOP, read_answer, read_head

WRITES = [("PUT", "CREATE", "/old"), ("PUT", "CREATE", "/new"), ("POST", "APPEND", "/old")]
QUICK = {"heartbeat": "200ms", "stale_after": "2s", "lease_term": "1s"}


def start_gateway(cluster, name, *options):
    """Another gateway, on a loopback address of its own. Returns that HOST:PORT."""
    address = cluster.workspace.unused_address()
    conf = cluster.enroll(name, "node", "--address", address.split(":")[0])
    command = (GATEWAY, "-c", conf, "--listen", address, *options)
    cluster.nodes[name] = cluster.workspace.spawn(name, *command)
    wait_until(lambda: f"https://{address}" in cluster.status()["gateways"], f"{name} is listed")
    return address


def begin_upload(web, method, op, path, framing):
    connection = web.begin(method, web.location(method, op, path, overwrite="true"), framing)
    if "Transfer-Encoding" in framing:
        connection.sendall(b"%x\r\n%b\r\n" % (2 * MIB, bytes(2 * MIB)))
    else:
        connection.sendall(bytes(2 * MIB))
    return connection


def test_an_upload_that_is_cut_short_changes_nothing(cluster, a):
    web = webhdfs.client(cluster)
    web.create("/old", b"old")
    for framing in ({"Content-Length": 3 * MIB}, {"Transfer-Encoding": "chunked"}):
        for write in WRITES:
            begin_upload(web, *write, framing).close()
    wait_until(lambda: cluster.log("gateway").count("changes nothing") == 6, "all have ended")
    assert os.listdir(a) == ["old"]
    assert web.read("/old") == (a / "old").read_bytes() == b"old"


def test_a_killed_gateway_leaves_nothing_behind(start_cluster):
    cluster = start_cluster(block_size="1M", trash=0, io_timeout="5s", client_timeout="5s", **QUICK)
    web = webhdfs.client(cluster)
    web.create("/old", b"old")
    before = cluster.status()
    with ExitStack() as uploads:
        for write in WRITES:
            uploads.enter_context(begin_upload(web, *write, {"Content-Length": 3 * MIB}))
        wait_until(lambda: cluster.status()["blocks"]["total"] > 3, "their bytes are committed")
        assert os.listdir(cluster.mnt) == ["old"]
        cluster.restart("gateway")
    wait_until(lambda: cluster.status()["inodes"] == before["inodes"], "the drafts are purged")
    assert os.listdir(cluster.mnt) == ["old"]
    assert web.read("/old") == b"old"


def test_appends_through_two_gateways_do_not_mix(cluster):
    first = webhdfs.client(cluster)
    second = webhdfs.client(cluster)
    second.address = start_gateway(cluster, "second")
    first.create("/log", b"<")
    with first.begin(
        "POST", first.location("POST", "APPEND", "/log"), {"Content-Length": 4}
    ) as slow:
        slow.sendall(b"sl")
        assert second.follow("POST", "APPEND", "/log", b"quick").status == 200
        slow.sendall(b"ow")
        assert read_answer(slow).status == 200
    assert first.read("/log") == second.read("/log") == b"<quickslow"


def test_a_read_that_fails_is_never_taken_for_the_whole_file(cluster, a):
    web = webhdfs.client(cluster)
    with (a / "file").open("wb") as file:
        file.truncate(1024 * MIB)
    with web.begin("GET", web.location("GET", "OPEN", "/file")) as connection:
        response = read_head(connection)
        os.truncate(a / "file", 10)
        with pytest.raises((http.client.IncompleteRead, OSError)):
            response.read()


def test_a_full_cluster_refuses_an_upload_in_words(start_cluster):
    web = webhdfs.client(start_cluster(datanodes=1, block_size="1M", capacity="8M"))
    web.create("/old", b"old")
    answer = web.follow("PUT", "CREATE", "/old", bytes(16 * MIB), overwrite="true")
    assert answer.error == (403, "IOException")
    assert "No space left" in answer.message
    assert web.read("/old") == b"old"


def test_a_client_is_sent_to_the_gateway_on_its_own_host(start_cluster):
    cluster = start_cluster(**QUICK)
    second = start_gateway(cluster, "second")
    token = webhdfs.token(cluster)
    beside = webhdfs.client(cluster, token=token, source=second.split(":")[0])
    elsewhere = webhdfs.client(cluster, token=token)
    first = elsewhere.address

    def chosen(web, method="GET", op="OPEN", **params):
        return urlsplit(web.location(method, op, "/file", overwrite="true", **params)).netloc

    elsewhere.create("/file", b"text")
    wait_until(lambda: chosen(beside) == second, "the first gateway knows of the second")
    assert beside.read("/file") == b"text"
    assert chosen(beside, "PUT", "CREATE") == second
    assert chosen(elsewhere) == first
    assert chosen(beside, excludedatanodes=f"other:1,{second}") == first
    assert chosen(beside, "PUT", "CREATE", excludedatanodes=second) == first
    assert chosen(elsewhere, excludedatanodes=first) == second

    cluster.pause("second")
    wait_until(lambda: chosen(beside) == first, "a silent gateway is dropped")
    cluster.resume("second")
    wait_until(lambda: chosen(beside) == second, "it is back")


def test_hadoop_is_told_to_move_on_while_no_namenode_answers(start_cluster):
    cluster = start_cluster(**QUICK)
    web = webhdfs.client(cluster)

    def ask():
        return web.get("GETHOMEDIRECTORY", "/", headers=HADOOP)

    cluster.kill("nn1")
    wait_until(lambda: ask().status != 200, "the gateway notices")
    assert ask().error == (403, "StandbyException")
    cluster.restart("gateway")
    cluster.restart("nn1")
    wait_until(lambda: cluster.status().get("gateways"), "the gateway is listed again")
    assert web.names("/", headers=HADOOP) == []


def test_connections_are_bounded(cluster):
    web = webhdfs.client(cluster)
    web.address = start_gateway(cluster, "small", "--connections", 2)

    def serves():
        try:
            return web.get("GETFILESTATUS", "/").status == 200
        except OSError:
            return False

    with web.connect(), web.connect() as garbled:
        assert not serves()
        garbled.sendall(b"\x00\xff not HTTP\r\n\r\n")
    wait_until(serves, "there is room again")
