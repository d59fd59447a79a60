"""The gateway's operations, and the details of HTTP on which stock clients depend."""

import base64
import os
import ssl
from hashlib import md5
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import webhdfs
from harness.files import MIB
from harness.programs import run
from harness.webhdfs import HADOOP, read_answer, read_head

NOT_FOUND = (404, "FileNotFoundException")
BAD_ARGUMENT = (400, "IllegalArgumentException")
EXISTS = (403, "FileAlreadyExistsException")
NOT_DIRECTORY = (403, "ParentNotDirectoryException")


@pytest.fixture
def web(cluster):
    return webhdfs.client(cluster)


def test_files_go_in_and_out(web, a):
    data = os.urandom(6 * MIB + 5)
    web.create("/made/on/the way", data, permission="640", replication=1, buffersize=4096)
    assert (a / "made/on/the way").read_bytes() == data
    assert web.read("/made/on/the way") == data
    status = web.status("/made/on/the way")
    expected = {"length": len(data), "blockSize": MIB, "replication": 3, "permission": "640"}
    assert status.items() >= {**expected, "type": "FILE", "pathSuffix": ""}.items()
    assert status["modificationTime"] == (a / "made/on/the way").stat().st_mtime_ns // 10**6
    assert (status["owner"], status["group"]) == ((a / "made").owner(), (a / "made").group())

    # fsspec gives a length, and would take an error after a redirect for data.
    part = web.get("OPEN", "/made/on/the way", offset=MIB - 1, length=3)
    assert (part.status, part.headers["Content-Length"]) == (200, "3")
    assert part.body == data[MIB - 1 : MIB + 2]
    assert web.get("OPEN", "/made/on/the way", offset=len(data), length=9).body == b""
    assert web.get("OPEN", "/made/on/the way", offset=len(data) + 1).error == (403, "IOException")

    # Hadoop adds an offset to the location, and hangs up when it has enough.
    location = web.location("GET", "OPEN", "/made/on/the way", offset=1)
    with web.begin("GET", f"{location}&offset=7") as connection, read_head(connection) as response:
        assert response.length == len(data) - 7
        assert response.read(100) == data[7:107]

    # fsspec writes an empty file, and appends to one location again and again.
    web.create("/log")
    location = web.location("POST", "APPEND", "/log")
    for piece in (b"one", data, b"", b"three"):
        assert web.send("POST", location, piece).status == 200
    assert (a / "log").read_bytes() == b"one" + data + b"three"

    web.create("/log", b"new", overwrite="True")
    web.create("/tail", b" end")
    assert web.ask("POST", "CONCAT", "/log", sources="/tail,/log").error == BAD_ARGUMENT
    assert web.ask("POST", "CONCAT", "/log", sources="/tail").status == 200
    assert web.ask("POST", "TRUNCATE", "/log", newlength=6).value() is True
    assert web.ask("POST", "TRUNCATE", "/log", newlength=7).error == BAD_ARGUMENT
    assert (a / "log").read_bytes() == b"new en"
    assert sorted(os.listdir(a)) == ["log", "made"]


def test_curl_and_the_framing_of_uploads(cluster, web, a, workspace):
    source = workspace.path / "source"
    source.write_bytes(os.urandom(2 * MIB))
    curl = ("curl", "-fsSL", "--noproxy", "*", "--cacert", cluster.conf / "ca.pem")
    run(*curl, "-T", source, web.url("CREATE", "/sized"))
    run(*curl, "-T", source, "-H", "Transfer-Encoding: chunked", web.url("CREATE", "/chunked"))
    run(*curl, "--tls-max", "1.2", "-o", workspace.path / "back", web.url("OPEN", "/chunked"))
    for copy in (a / "sized", a / "chunked", workspace.path / "back"):
        assert copy.read_bytes() == source.read_bytes()

    waiting = {"Content-Length": MIB, "Expect": "100-continue"}
    with web.begin("PUT", web.url("CREATE", "/next"), waiting) as connection:
        assert connection.recv(12) == b"HTTP/1.1 307"
    # A client that does not wait still gets its answer.
    assert web.send("PUT", web.url("CREATE", "/sized"), bytes(2 * MIB)).error == EXISTS

    with web.begin("GET", web.url("GETFILESTATUS", "/")) as connection:
        assert read_answer(connection).status == 200
        connection.sendall(b"GET /webhdfs/v1/?op=GETFILESTATUS HTTP/1.1\r\nHost: h\r\n\r\n")
        assert read_answer(connection).status == 403, "a token is good for its own request only"

    direct = web.put("CREATE", "/next", noredirect="true").value()
    assert web.send("PUT", direct, b"text").status == 201
    web.tls.maximum_version = ssl.TLSVersion.TLSv1_2
    assert web.read("/next") == b"text"


def test_errors_are_those_of_hdfs(web):
    web.create("/dir/file", b"text")
    for op in ("GETFILESTATUS", "LISTSTATUS", "OPEN", "GETCONTENTSUMMARY", "GETFILECHECKSUM"):
        for path in ("/absent", "/dir/file/below"):
            answer = web.get(op, path)
            assert answer.error == NOT_FOUND
            assert f"does not exist: {path}" in answer.message
    assert web.get("OPEN", "/dir").error == NOT_FOUND
    assert web.ask("POST", "APPEND", "/absent").error == NOT_FOUND

    # On the first request, before the client takes the file for its own.
    assert web.put("CREATE", "/dir/file").error == EXISTS
    assert web.put("CREATE", "/dir", overwrite="true").error == EXISTS
    assert web.put("CREATE", "/", overwrite="true").error == EXISTS
    assert web.put("CREATE", "/dir/file/x/y").error == NOT_DIRECTORY
    assert web.put("CREATE", "/absent/x", createparent="false").error == NOT_FOUND
    assert web.put("MKDIRS", "/dir/file").error == EXISTS
    assert web.put("MKDIRS", "/dir/file/x").error == NOT_DIRECTORY
    assert web.delete("/dir").error == (403, "PathIsNotEmptyDirectoryException")

    location = web.location("PUT", "CREATE", "/race")
    web.create("/race", b"first")
    assert web.send("PUT", location, b"second").error == EXISTS

    for answer in (
        web.get("NOSUCHOP", "/"),
        web.get("DELETE", "/dir/file"),
        web.get("", "/"),
        web.get("OPEN", "/dir/file", offset="-1"),
        web.get("OPEN", "/dir/file", length="9" * 30),
        web.get("CHECKACCESS", "/", fsaction="all"),
        web.put("SETPERMISSION", "/dir/file", permission="4755"),
        web.put("SETOWNER", "/dir/file", owner="no such account"),
        web.put("SETREPLICATION", "/dir/file", replication=0),
        web.put("RENAME", "/dir/file", destination="relative"),
        web.put("RENAME", "/dir/file"),
        web.delete("/dir", recursive="yes"),
        web.send("GET", f"https://{web.address}/"),
    ):
        assert answer.error == BAD_ARGUMENT
    assert web.read("/dir/file") == b"text"


def test_renaming_and_deleting(web, a):
    def rename(source, destination, **params):
        return web.put("RENAME", source, destination=destination, **params)

    for name in ("/one", "/two", "/tree/deep/er/leaf"):
        web.create(name, name.encode())
    assert web.put("MKDIRS", "/box/inner", permission="700").value() is True
    assert web.put("MKDIRS", "/box").value() is True
    assert web.status("/box/inner")["permission"] == "700"

    refused = [("/one", "/two"), ("/absent", "/x"), ("/one", "/no/x"), ("/box", "/box/inner")]
    assert [rename(*pair).value() for pair in [*refused, ("/", "/box")]] == [False] * 5
    assert rename("/one", "/one").value() is True
    assert rename("/tree", "/box").value() is True
    assert rename("/one", "/two", renameoptions="NONE").error == EXISTS
    assert rename("/absent", "/two", renameoptions="OVERWRITE").error == NOT_FOUND
    assert rename("/one", "/two", renameoptions="OVERWRITE").body == b""
    assert (a / "two").read_text() == "/one"

    (a / "box/tree/link").symlink_to("/")
    summary = web.get("GETCONTENTSUMMARY", "/box").value()
    counts = {"directoryCount": 5, "fileCount": 2, "length": 18, "spaceConsumed": 54}
    assert summary == {**counts, "quota": -1, "spaceQuota": -1}
    assert web.delete("/absent").value() is False
    assert web.delete("/", recursive="true").value() is False
    assert web.delete("/box", recursive="true").value() is True
    assert os.listdir(a) == ["two"]


def test_attributes_and_defaults(cluster, web, a):
    web.create("/file", b"text")
    assert web.put("SETPERMISSION", "/file", permission="1604").status == 200
    assert (
        web.put("SETTIMES", "/file", modificationtime=1_000_000_000_123, accesstime=-1).body == b""
    )
    assert web.put("SETOWNER", "/file", group=os.getgid()).status == 200
    assert web.get("CHECKACCESS", "/file", fsaction="rw-").status == 200
    assert web.get("CHECKACCESS", "/file", fsaction="--x").status == 403
    found = (a / "file").stat()
    assert (found.st_mode & 0o7777, found.st_mtime_ns) == (0o1604, 1_000_000_000_123_000_000)
    assert found.st_atime_ns > found.st_mtime_ns

    assert web.put("SETREPLICATION", "/", replication=2).value() is False
    assert web.put("SETREPLICATION", "/file", replication=2).value() is True
    assert web.get("GETFILELINKSTATUS", "/file").value()["replication"] == 2

    defaults = {"blockSize": MIB, "replication": 3, "trashInterval": 0}
    assert web.get("GETSERVERDEFAULTS", "/").value() == defaults
    space = web.get("GETSTATUS", "/").value()
    assert 0 < space["remaining"] == space["capacity"] - space["used"]
    home = f"/user/{(a / 'file').owner()}"
    assert web.get("GETHOMEDIRECTORY", "/").value() == home
    assert web.get("GETTRASHROOT", "/file").value() == f"{home}/.Trash"
    assert cluster.status()["gateways"] == [f"https://{web.address}"]


def test_names_stay_text(web, a):
    def raw(method, path, query):
        url = f"https://{web.address}/webhdfs/v1{path}?{query}&delegation={web.token}"
        return web.send(method, url)

    # A path is decoded once and keeps its plus signs. Hadoop sends UTF-8 as it is.
    assert raw("PUT", "/d/a+b;c&d=e:é%2541", "op=mkdirs&unknown=1&flag").value() is True
    assert os.listdir(a / "d") == ["a+b;c&d=e:é%41"]
    assert raw("PUT", "/d/a+b;c&d=e:é%2541", "op=RENAME&destination=/d/x+y%2Bz").value() is True
    assert os.listdir(a / "d") == ["x y+z"]

    # Java in the C locale sends /d/é like this.
    assert raw("DELETE", "/d/?", "op=DELETE&recursive=true").error == BAD_ARGUMENT
    assert raw("DELETE", "/d/?", "x&op=DELETE&recursive=true").error == BAD_ARGUMENT
    for path in ("/d%00x", "/d%zz", "/d/x/..", "/d/%2e", "/d" + "/x" * 3000):
        assert raw("DELETE", path, "op=DELETE&recursive=true").error == BAD_ARGUMENT
    assert web.names("//d//") == ["x y+z"]

    awkward = 'é "quoted" \\ <b>\r\nSet-Cookie: a=b?#%'
    location = web.location("PUT", "CREATE", f"/e/{awkward}")
    assert location.isascii()
    assert " " not in location
    assert parse_qs(urlsplit(location).query)["delegation"] == [web.token]
    assert web.send("PUT", location, b"text").status == 201
    assert os.listdir(a / "e") == web.names("/e") == [awkward]
    assert web.names("/e", headers=HADOOP) == [f"./{awkward}"]
    assert awkward + "!" in web.get("OPEN", f"/e/{awkward}!").message

    web.create(b"/f/\xff", b"bytes")
    (entry,) = web.get("LISTSTATUS", "/f").value()["FileStatus"]
    assert (entry["pathSuffix"], base64.b64decode(entry["pathSuffixBase64"])) == ("\ufffd", b"\xff")
    assert web.read(b"/f/\xff") == b"bytes"
    assert web.get("OPEN", b"/f/\xfe").error == NOT_FOUND


def test_listings_come_in_pages_and_follow_links(web, a):
    (a / "target").write_text("text")
    (a / "big").mkdir()
    names = [f"{number:04}:" for number in range(1002)]
    for name in names:
        (a / "big" / name).hardlink_to(a / "target")
    (a / "big/dangling").symlink_to("absent")
    (a / "big/link").symlink_to("../target")
    (a / "big/loop").symlink_to("loop")

    assert web.names("/big") == [*names, "link"]
    assert web.names("/target") == [""]
    first = web.get("LISTSTATUS_BATCH", "/big", headers=HADOOP).value()
    page = first["partialListing"]["FileStatuses"]["FileStatus"]
    assert (len(page), first["remainingEntries"]) == (1000, 1)
    second = web.get("LISTSTATUS_BATCH", "/big", startafter=page[-1]["pathSuffix"]).value()
    rest = second["partialListing"]["FileStatuses"]["FileStatus"]
    assert [entry["pathSuffix"] for entry in rest] == [*names[1000:], "link"]
    assert (rest[-1]["type"], rest[-1]["length"], second["remainingEntries"]) == ("FILE", 4, 0)
    assert web.read("/big/link") == b"text"


def test_block_locations_cover_the_file(start_cluster):
    cluster = start_cluster(block_size="1M", replication=1)
    web = webhdfs.client(cluster)

    def blocks(path, **params):
        return web.get("GETFILEBLOCKLOCATIONS", path, **params).value()["BlockLocation"]

    def ranges(path, **params):
        return [(block["offset"], block["length"]) for block in blocks(path, **params)]

    web.create("/file", os.urandom(2 * MIB + 9))
    hosts = [extent["hosts"] for extent in cluster.locate(":/file")]
    assert ranges("/file") == [(0, MIB), (MIB, MIB), (2 * MIB, 9)]
    assert ranges("/file", offset=MIB, length=MIB) == [(MIB, MIB)]
    assert [block["hosts"] for block in blocks("/file")] == hosts
    for block in blocks("/file"):
        assert block["topologyPaths"] == [f"/default-rack/{name}" for name in block["names"]]
        assert [name.split(":")[0] for name in block["names"]] == block["hosts"]
        assert block["corrupt"] is False
    located = web.get("GET_BLOCK_LOCATIONS", "/file").value()["locatedBlocks"]
    assert [[node["hostName"] for node in block["locations"]] for block in located] == hosts

    with (cluster.mnt / "sparse").open("wb") as sparse:
        sparse.seek(3 * MIB)
        sparse.write(b"x")
        sparse.truncate(1 << 50)
    assert ranges("/sparse") == [(0, 1 << 50)]
    web.create("/empty")
    assert ranges("/empty") == []


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    return (crc ^ 0xFFFFFFFF).to_bytes(4)


def test_checksum_follows_the_block_size_of_the_upload(web):
    def checksum(path, data, **params):
        web.create(path, data, **params)
        found = web.follow("GET", "GETFILECHECKSUM", path).value()
        assert found["length"] == 28
        return found["algorithm"], bytes.fromhex(found["bytes"])

    def expected(per_block, blocks, padded_size):
        digests = b"".join(md5(crcs).digest() for crcs in blocks).ljust(padded_size, b"\0")
        summary = (512).to_bytes(4) + per_block.to_bytes(8) + md5(digests).digest()
        return f"MD5-of-{per_block}MD5-of-512CRC32C", summary

    chunk = os.urandom(512)
    data = chunk * 4096 + b"tail"
    blocks = [crc32c(chunk) * 2048] * 2 + [crc32c(b"tail")]
    assert checksum("/three", data) == expected(2048, blocks, 64)
    whole = checksum("/one", data, blocksize=128 * MIB, permission="444")
    assert whole == expected(0, [b"".join(blocks)], 32)
    assert checksum("/empty", b"") == ("MD5-of-0MD5-of-0CRC32", bytes(12) + md5(bytes(32)).digest())
