"""Real programs at work on one mount, checked from another."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness.files import digest
from harness.programs import NOBODY, SOURCE, as_user, run
from harness.soak import short_and_long
from harness.waiting import together, wait_until

GIT = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org")
SOURCE_PATTERNS = ("*.[ch]", "*.proto", "*.mk", "*.am", "*.ac", "*.in", "*.map", "*.[1-8]")


@pytest.fixture
def cluster(start_cluster):
    return start_cluster(trash=0)


def copy_source(target):
    rules = ["--exclude=/build*/", "--exclude=.*", "--include=*/"]
    rules += [f"--include={pattern}" for pattern in SOURCE_PATTERNS]
    run("rsync", "-rtm", *rules, "--exclude=*", f"{SOURCE}/", target)
    return target


@short_and_long("tree", SOURCE / "namenode", Path("/usr/include"))
def test_tar_and_rsync(a, b, tree):
    (a / "tar").mkdir()
    run("sh", "-c", f"tar --format=posix -C {tree} -c . | tar -C {a}/tar -xp", timeout=None)
    run("rsync", "-aHAX", f"{a}/tar/", a / "rsync", timeout=None)
    for copy in ("tar", "rsync"):
        differences = run("rsync", "-rlptHcni", "--delete", f"{tree}/", b / copy, timeout=None)
        assert differences.stdout == ""


@short_and_long("commits", 2, 50)
def test_git_clone_and_gc(a, b, workspace, commits):
    origin = copy_source(workspace.path / "origin")
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        run(*GIT, *command, cwd=origin)
    run(*GIT, "clone", f"file://{origin}", a / "clone")
    for i in range(commits):
        clone = (a, b)[i % 2] / "clone"
        with (clone / "configure.ac").open("a") as file:
            file.write(f"# {i}\n")
        run(*GIT, "commit", "-am", i, cwd=clone)
    run(*GIT, "gc", "--prune=now", cwd=a / "clone")

    run(*GIT, "fsck", "--strict", cwd=b / "clone")
    assert run(*GIT, "status", "--porcelain", cwd=b / "clone").stdout == ""
    assert int(run(*GIT, "rev-list", "--count", "HEAD", cwd=b / "clone").stdout) == commits + 1


@pytest.mark.soak
def test_ashlar_builds_on_itself(a, b):
    script = "autoreconf -i && ./configure CFLAGS=-O0 && make -j4"
    run("sh", "-c", script, cwd=copy_source(a / "source"), timeout=None)
    assert "CC" not in run("make", cwd=b / "source").stdout
    assert "ashlar" in run(b / "source/bin/ashlar", "--version").stdout
    assert digest(b / "source") == digest(a / "source")


@short_and_long("transfers", 25, 500)
def test_sqlite_with_a_writer_on_each_mount(a, b, transfers):
    def connect(mount):
        return closing(sqlite3.connect(mount / "db", timeout=3000, isolation_level=None))

    def write(mount):
        with connect(mount) as db:
            for _ in range(transfers):
                db.executescript("""BEGIN IMMEDIATE;
                    INSERT INTO log SELECT n, randomblob(900) FROM counter;
                    UPDATE counter SET n = n + 1;
                    COMMIT""")

    with connect(a) as db:
        db.executescript("CREATE TABLE counter AS SELECT 0 AS n; CREATE TABLE log(n UNIQUE, pad)")
    together(lambda: write(a), lambda: write(b))
    with connect(b) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert [n for (n,) in db.execute("SELECT n FROM log ORDER BY n")] == [*range(2 * transfers)]


@pytest.mark.soak
@pytest.mark.root
def test_postgresql_recovers_on_another_mount(a, b, workspace):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    sockets = workspace.folder("sockets", mode=0o777)

    def call(program, *arguments, **options):
        return run(*as_user(), programs / program, *arguments, cwd=sockets, **options)

    def client(program, *arguments, **options):
        return call(program, "-h", sockets, *arguments, "postgres", **options)

    def start(mount):
        argv = (programs / "postgres", "-D", mount / "pg", "-k", sockets, "-h", "")
        server = workspace.spawn("postgres", *as_user(), *argv)
        wait_until(lambda: client("pg_isready", "-d", status=None).returncode == 0, "it is up", 300)
        return server

    run("install", "-d", "-o", NOBODY.pw_uid, a / "pg")
    call("initdb", "--data-checksums", a / "pg", timeout=None)
    server = start(a)
    client("pgbench", "--initialize", "--scale=2", timeout=None)
    report = client("pgbench", "--client=4", "--time=60").stdout
    print(report)
    transactions = re.search(r"actually processed: (\d+)", report)[1]
    call("pg_ctl", "stop", "--mode=immediate", "-D", a / "pg")
    server.wait()

    server = start(b)
    totals = """SELECT count(*), sum(delta) = (SELECT sum(abalance) FROM pgbench_accounts)
        FROM pgbench_history"""
    assert client("psql", "-Atc", totals).stdout == f"{transactions}|t\n"
    call("pg_ctl", "stop", "-D", b / "pg")
    assert server.wait() == 0
    call("pg_checksums", "--check", a / "pg")


@pytest.mark.soak
@pytest.mark.parametrize(
    "job",
    [
        "--rw=write --bs=1M --size=256M",
        "--rw=randwrite --bs=4k --size=64M --numjobs=2",
        "--rw=randwrite --bsrange=512-256k --size=128M --direct=1 --ioengine=libaio --iodepth=8",
        "--rw=randwrite --bs=16k --size=64M --ioengine=mmap",
    ],
)
def test_fio_verifies(a, b, workspace, job):
    fio = ("fio", "--name=job", "--verify=crc32c", *job.split())
    run(*fio, f"--directory={a}", cwd=workspace.path, timeout=None)
    run(*fio, f"--directory={b}", "--verify_only", cwd=workspace.path, timeout=None)


def test_tail_follows_a_file_that_stays_open(a, b, workspace):
    (a / "log").touch()
    tail = workspace.spawn("tail", "tail", "-f", "-s", "0.1", b / "log")
    text = ""
    with (a / "log").open("ab", 0) as file:
        for i in range(3):
            file.write(b"line %d\n" % i)
            text += f"line {i}\n"
            wait_until(lambda text=text: workspace.log_path("tail").read_text() == text, text)
    tail.stop()
