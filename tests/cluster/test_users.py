"""A `user` identity gets only what its permissions allow, by whatever way it asks."""

import errno
import os
import re
import shutil
from contextlib import closing

import pytest

from harness.conversation import Conversation
from harness.programs import LIBRARY_CLIENT, MOUNT, NOBODY, as_user, refusal, run

pytestmark = pytest.mark.root

USER, TEAM, NEIGHBOUR = NOBODY.pw_uid, 4242, 4343
CHUNK_BYTES = 4096
STATUS_SEALED = 1002
FILES = {
    "home/mine": (USER, 0, 0o600),
    "open/secret": (NEIGHBOUR, NEIGHBOUR, 0o600),
    "home/mine too": (USER, 0, 0o600),
    "open/public": (NEIGHBOUR, NEIGHBOUR, 0o644),
    "open/team": (NEIGHBOUR, TEAM, 0o660),
    "closed/public": (NEIGHBOUR, NEIGHBOUR, 0o666),
    "sticky/public": (NEIGHBOUR, NEIGHBOUR, 0o644),
}


def state(top):
    return run("find", top, "-printf", "%p %m %U %G %s %n %T@\n").stdout


@pytest.fixture
def cluster(start_cluster):
    """Its files, which hold their own names, lie side by side in one block."""
    started = start_cluster(lease_term="60s", client_timeout="5m", io_timeout="5m")
    top = started.mnt
    for name, mode in (("home", 0o777), ("open", 0o755), ("closed", 0o700), ("sticky", 0o1777)):
        (top / name).mkdir()
        (top / name).chmod(mode)
    for name, (uid, gid, mode) in FILES.items():
        (top / name).write_text(name)
        os.chown(top / name, uid, gid)
        (top / name).chmod(mode)
    os.setxattr(top / "open/secret", "user.note", b"hidden")
    return started


@pytest.fixture
def conf(cluster):
    return cluster.enroll("user", "user", "--uid", USER, "--gid", NOBODY.pw_gid, "--gid", TEAM)


def test_mount_is_the_user_whoever_calls(cluster, conf, a):
    """The caller is root, so the kernel refuses nothing."""
    mount = cluster.mount("user", config=conf)
    before = state(a)
    for forbidden in (
        (mount / "open/secret").read_text,
        (mount / "closed/public").read_text,
        (mount / "closed/public").stat,
        (mount / "open/new").touch,
        (mount / "open/new").mkdir,
        (mount / "open/public").unlink,
        (mount / "sticky/public").unlink,
        lambda: os.listdir(mount / "closed"),
        lambda: os.open(mount / "open/public", os.O_WRONLY),
        lambda: os.open(mount / "open/public", os.O_RDONLY | os.O_TRUNC),
        lambda: os.truncate(mount / "open/public", 0),
        lambda: os.chmod(mount / "open/secret", 0o666),
        lambda: os.chown(mount / "home/mine", NEIGHBOUR, -1),
        lambda: os.chown(mount / "home/mine", -1, NEIGHBOUR),
        lambda: os.utime(mount / "open/team", (1, 1)),
        lambda: os.rename(mount / "open/public", mount / "home/taken"),
        lambda: os.rename(mount / "home/mine", mount / "sticky/public"),
        lambda: os.mknod(mount / "home/disk", 0o60666, os.makedev(1, 1)),
        lambda: os.getxattr(mount / "open/secret", "user.note"),
        lambda: os.getxattr(mount / "open/secret", "user.ashlar.locations"),
        lambda: os.setxattr(mount / "open/public", "user.note", b""),
        lambda: os.setxattr(mount / "home/mine", "trusted.note", b""),
    ):
        with pytest.raises(PermissionError):
            forbidden()
    assert state(a) == before

    for name in ("home/mine", "open/public", "open/team"):
        assert (mount / name).read_text() == name
    (mount / "open/team").write_text("changed")
    (mount / "home/new").write_text("new")
    assert (a / "open/team").read_text() == "changed"
    assert (a / "home/new").stat().st_uid == USER


def test_permissions_follow_a_change_on_another_mount(cluster, conf, a):
    mount = cluster.mount("user", config=conf)
    run("setfacl", "-m", f"u:{USER}:r", a / "open/secret")
    assert (mount / "open/secret").read_text() == "open/secret"
    run("setfacl", "-b", a / "open/secret")
    with pytest.raises(PermissionError):
        (mount / "open/secret").read_text()


def test_user_mounts_without_root(cluster, conf, workspace, fuse_for_everyone, a):
    program = shutil.copy(MOUNT, workspace.path)  # The build may lie where only root can go.
    point = workspace.folder("point")
    run("chown", "-R", USER, conf, point)
    user = as_user(groups=[TEAM])
    run(*user, program, ":/", point, "-o", f"config={conf}")

    run(*user, "cp", point / "open/team", point / "home/copy")
    assert "Permission denied" in refusal(*user, "cat", point / "open/secret")
    run(*user, "fusermount3", "-u", point)
    assert (a / "home/copy").read_text() == "open/team"


def test_command_line(cluster, conf):
    assert cluster.ashlar("locate", "-c", conf, ":/home/mine").stdout
    for command, path in (
        ("locate", ":/open/secret"),
        ("locate", ":/closed/public"),
        ("fsck", ":/closed"),
    ):
        assert "Permission denied" in cluster.ashlar(command, "-c", conf, path, status=1).stderr
    cluster.ashlar("enroll", "-c", conf, conf / "more", "--role=admin", "--name=more", status=1)


def test_library(conf, a):
    before = state(a)
    for verb, path, error in (
        ("read", "open/secret", errno.EACCES),
        ("read", "closed/public", errno.EACCES),
        ("write", "open/public", errno.EACCES),
        ("list", "closed", errno.EACCES),
        ("create", "open", errno.EACCES),
        ("unlink", "open/public", errno.EACCES),
        ("unlink", "sticky/public", errno.EPERM),
        ("chmod", "open/secret", errno.EPERM),
    ):
        assert run(LIBRARY_CLIENT, conf, verb, path, status=error).stdout == ""
    assert state(a) == before

    run(LIBRARY_CLIENT, conf, "write", "open/team")
    assert run(LIBRARY_CLIENT, conf, "read", "open/team").stdout == "open/team+"
    assert run(LIBRARY_CLIENT, conf, "list", "open").stdout == "public\nsecret\nteam\n"


@pytest.fixture
def namenode(cluster, conf):
    with closing(Conversation(cluster.address("nn1"), conf)) as conversation:
        assert conversation.ask("HELLO", "hello { client: 7 }")[0] == 0
        yield conversation
        conversation.ask("GOODBYE")


def test_namenode_checks_for_itself(cluster, namenode, a):
    ino = {name: (a / name).stat().st_ino for name in (*FILES, "open", "closed", "sticky", "home")}
    mine, secret, public = ino["home/mine"], ino["open/secret"], ino["open/public"]
    block = cluster.locate(a / "open/secret")[0]["block"]
    before = state(a)

    for op, request in (
        ("MAP", f"map {{ ino: {secret} length: 9 }}"),
        ("MAP", f"map {{ ino: {ino['closed/public']} length: 9 }}"),
        ("STAT", f"inode {{ ino: {ino['closed/public']} }}"),
        ("LIST", f"list {{ dir: {ino['closed']} }}"),
        ("LOOKUP", f"lookup {{ dir: {ino['closed']} name: 'public' }}"),
        ("ACQUIRE", f"inode {{ ino: {public} }}"),
        ("LOCK", f"lock {{ ino: {secret} lock {{ type: SHARED }} }}"),
    ):
        assert namenode.ask(op, request)[0] == errno.EACCES, request

    extent = f"extents {{ length: {CHUNK_BYTES} block: {int(block, 16)} }}"
    for change, status in (
        (f"commit {{ ino: {public} data {{ base_version: 1 }} }}", errno.EACCES),
        (f"commit {{ ino: {secret} attr {{ fields: 1 mode: 0666 }} }}", errno.EPERM),
        (f"commit {{ ino: {mine} attr {{ fields: 2 uid: 0 }} }}", errno.EPERM),
        (f"commit {{ ino: {mine} data {{ base_version: 1 size: 99 {extent} }} }}", STATUS_SEALED),
        (f"clone {{ from_ino: {secret} to_ino: {mine} length: 9 }}", errno.EACCES),
        (f"link {{ ino: {ino['closed/public']} dir: {ino['home']} name: 'x' }}", errno.EACCES),
        (f"unlink {{ dir: {ino['open']} name: 'public' }}", errno.EACCES),
        (f"unlink {{ dir: {ino['sticky']} name: 'public' }}", errno.EPERM),
    ):
        refused, reply = namenode.ask("CHANGE", f"changes {{ changes {{ {change} }} }}")
        assert refused == status or f"status: {status}\n" in reply, change
    assert state(a) == before

    listing = namenode.ask("LIST", f"list {{ dir: {ino['open']} }}")[1]
    assert set(re.findall(r"maps {\s*ino: (\d+)", listing)) == {str(public), str(ino["open/team"])}
    assert "hidden" not in namenode.ask("XATTRS", f"inode {{ ino: {secret} }}")[1]


def test_tokens_do_not_reach_the_file_in_between(cluster, conf, namenode, a):
    names = list(FILES)[:3]
    assert len({cluster.locate(a / name)[0]["block"] for name in names}) == 1
    listing = namenode.ask("LIST", f"list {{ dir: {(a / 'home').stat().st_ino} }}")[1]
    block = re.search(r"block: (\d+)", listing)[1]
    tokens = re.findall(r'token: (".*")', listing)

    def read(token, chunk, chunks=1):
        place = f"offset: {chunk * CHUNK_BYTES} length: {chunks * CHUNK_BYTES}"
        with closing(Conversation(cluster.address("dn1"), conf)) as datanode:
            status, _, data = datanode.exchange(
                "READ", "Read", f"block: {block} {place} token: {token}"
            )
        return status or data[:CHUNK_BYTES].rstrip(b"\0").decode()

    assert [[read(token, chunk) for chunk in range(3)] for token in tokens] == [
        [names[0], errno.EACCES, errno.EACCES],
        [errno.EACCES, errno.EACCES, names[2]],
    ]
    assert read(tokens[0], 0, chunks=2) == errno.EACCES
    assert read('""', 1) == errno.EACCES


def test_bytes_that_were_cut_off_or_overwritten_stay_hidden(cluster, conf, namenode, a):
    path = a / "home" / "published"
    path.write_text("secret kept secret")
    block = int(cluster.locate(path)[0]["block"], 16)
    with path.open("r+") as file:
        file.write("public")
        file.truncate(12)
    reply = namenode.ask("MAP", f"map {{ ino: {path.stat().st_ino} length: 12 }}")[1]
    places = re.findall(
        r'offset: (\d+)\s+length: \d+\s+(?:nodes.*\s+)+live.*\s+token: (".*")', reply
    )

    def read(offset, token):
        place = f"offset: {int(offset) // CHUNK_BYTES * CHUNK_BYTES} length: {CHUNK_BYTES}"
        with closing(Conversation(cluster.address("dn1"), conf)) as datanode:
            data = datanode.exchange("READ", "Read", f"block: {block} {place} token: {token}")[2]
        return data[:CHUNK_BYTES].strip(b"\0")

    assert [read(*place) for place in places] == [b" kept ", b"public"]
    assert (cluster.mount("user", config=conf) / "home" / "published").read_text() == "public kept "
