"""Mounting: through mount(8) and fstab, for other users, and when the cluster is not there."""

import fcntl
import os
import shutil

import pytest

from harness import mounts
from harness.programs import ASHLAR, MOUNT, NOBODY, as_user, refusal, run
from harness.waiting import wait_until


@pytest.fixture
def point(workspace):
    return workspace.folder("point")


def system_mount(*arguments, **options):
    with mounts.helper_installed():
        return run("mount", *arguments, **options)


def fstab(cluster, point, options):
    path = cluster.workspace.path / "fstab"
    path.write_text(f":/ {point} ashlar {options},config={cluster.conf} 0 0\n")
    return path


@pytest.mark.root
def test_mount_t_ashlar_works_as_soon_as_it_returns(cluster, a, point, workspace):
    (a / "old").write_text("old")
    before = set(workspace.daemons())
    source = f"{cluster.address('nn1')}:/"
    system_mount("-t", "ashlar", source, point, "-o", f"config={cluster.conf}")
    (point / "new").write_text((point / "old").read_text())
    assert (a / "new").read_text() == "old"
    assert mounts.entry(point).fstype == "fuse.ashlar"

    (server,) = set(workspace.daemons()) - before
    run("umount", point)
    server.wait()
    assert not mounts.entry(point)


@pytest.mark.root
def test_fstab_with_the_standard_options(cluster, a, point):
    table = fstab(cluster, point, "defaults,_netdev,nofail,noatime,x-systemd.automount")
    system_mount("--fstab", table, point)
    (point / "file").write_text("text")
    assert (a / "file").read_text() == "text"
    assert "noatime" in mounts.entry(point).options


@pytest.mark.root
def test_mount_all_twice_mounts_once(cluster, point):
    for _ in range(2):
        system_mount("--fstab", fstab(cluster, point, "defaults"), "--all")
    assert len(mounts.fuse_under(point)) == 1


@pytest.mark.root
def test_fake_mount_mounts_nothing(cluster, point):
    system_mount("--fake", "--fstab", fstab(cluster, point, "defaults"), point)
    assert not mounts.entry(point)


@pytest.mark.root
def test_misspelt_option_is_named(cluster, point):
    result = system_mount("--fstab", fstab(cluster, point, "write_behnid"), point, status=None)
    assert result.returncode != 0
    assert "write_behnid" in result.stderr
    assert not mounts.entry(point)


def test_configuration_comes_from_the_environment(cluster, a, point, monkeypatch):
    (a / "file").write_text("text")
    monkeypatch.setenv("ASHLAR_CONFIG", str(cluster.conf))
    run(MOUNT, ":/", point)
    assert (point / "file").read_text() == "text"


@pytest.mark.root
def test_root_mount_serves_users_under_their_own_permissions(a):
    user = as_user(groups=[4242])
    for name, mode, group in (("public", 0o644, 0), ("secret", 0o600, 0), ("team", 0o640, 4242)):
        (a / name).write_text(name)
        os.chown(a / name, 0, group)
        (a / name).chmod(mode)
    (a / "home").mkdir()
    os.chown(a / "home", NOBODY.pw_uid, NOBODY.pw_gid)

    assert run(*user, "cat", a / "public", a / "team").stdout == "publicteam"
    assert "Permission denied" in refusal(*user, "cat", a / "secret")
    assert "Permission denied" in refusal(*as_user(), "cat", a / "team")
    assert "Permission denied" in refusal(*user, "cp", a / "public", a / "copy")
    assert "Permission denied" in refusal(*user, "rm", "-f", a / "public")
    assert "not permitted" in refusal(*user, "chmod", "666", a / "public")

    run(*user, "cp", a / "public", a / "home/copy")
    made = (a / "home/copy").stat()
    assert (made.st_uid, made.st_gid, made.st_size) == (NOBODY.pw_uid, NOBODY.pw_gid, 6)


@pytest.mark.root
def test_set_id_files_and_devices_work_only_on_request(cluster, a, point):
    shutil.copy("/usr/bin/id", a / "id")
    (a / "id").chmod(0o4755)

    system_mount("-t", "ashlar", ":/", point, "-o", f"config={cluster.conf}")
    assert {"nosuid", "nodev"} <= mounts.entry(point).options
    assert run(*as_user(), point / "id", "-u").stdout == f"{NOBODY.pw_uid}\n"

    trusting = cluster.mount("trusting", "suid", "dev")
    assert not {"nosuid", "nodev"} & mounts.entry(trusting).options
    assert run(*as_user(), trusting / "id", "-u").stdout == "0\n"


@pytest.mark.root
def test_set_id_file_loses_its_power_as_it_is_written(cluster):
    program = cluster.mount("suid", "suid") / "id"
    shutil.copy(shutil.which("id"), program)
    program.chmod(0o4777)
    # Nothing here may call stat, which would make the kernel ask for the mode again.
    script = 'echo >>"$0"; "$0" -u'
    assert run(*as_user(), "sh", "-ec", script, program).stdout == f"{NOBODY.pw_uid}\n"


def test_waiting_for_a_stopped_namenode_can_be_interrupted(cluster, a, b):
    (b / "unseen").mkdir()
    (b / "unseen/file").write_text("text")
    cluster.pause("nn1")
    run("timeout", "3", "ls", a / "unseen/new", status=124, timeout=30)

    cluster.resume("nn1")
    (a / "unseen/new").write_text((a / "unseen/file").read_text())
    assert (b / "unseen/new").read_text() == "text"


def test_mount_waits_for_a_namenode_that_starts_later(cluster, a, point, workspace):
    (a / "file").write_text("text")
    cluster.kill("nn1")
    mounting = workspace.spawn("mounting", MOUNT, ":/", point, "-o", f"config={cluster.conf}")
    assert not mounting.exits_within(10)

    cluster.restart("nn1")
    assert mounting.wait() == 0
    assert (point / "file").read_text() == "text"


def test_mounting_a_closed_port_fails_and_leaves_nothing(workspace, point, fuse):
    conf, address = workspace.path / "conf", workspace.unused_address()
    run(ASHLAR, "init", conf, "--namenode", address, "--set", "mount_timeout=2s")
    assert address in refusal(MOUNT, f"{address}:/", point, "-o", f"config={conf}")
    assert not mounts.entry(point)
    assert os.listdir(point) == []
    wait_until(lambda: not workspace.daemons(), "no mount process is left")


def test_missing_mount_point_is_named(cluster, workspace):
    absent = workspace.path / "absent"
    assert str(absent) in refusal(MOUNT, ":/", absent, "-o", f"config={cluster.conf}")


def test_sigterm_unmounts(cluster, a, b):
    (b / "file").write_text("text")
    assert cluster.nodes["B"].stop() == 0
    assert not mounts.entry(b)
    assert (a / "file").read_text() == "text"


def test_sigterm_commits_open_files_and_ends_lock_waits(cluster, a, b, workspace):
    with (a / "lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        waiter = workspace.spawn("waiter", "flock", b / "lock", "true")
        assert not waiter.exits_within(1)
        unclosed = os.open(b / "file", os.O_WRONLY | os.O_CREAT)
        os.write(unclosed, b"text")

        assert cluster.nodes["B"].stop() == 0
        assert waiter.wait() != 0
    assert (a / "file").read_text() == "text"
    with pytest.raises(OSError, match="not connected"):
        os.close(unclosed)


def test_missing_cluster_folder_is_named(cluster, point):
    assert "/absent" in refusal(MOUNT, ":/absent", point, "-o", f"config={cluster.conf}")
    assert not mounts.entry(point)


def test_background_mount_logs_where_it_is_told(cluster, point, workspace):
    log = workspace.path / "chosen.log"
    run(MOUNT, ":/", point, "-o", f"config={cluster.conf},log={log}")
    mounts.unmount(point)
    wait_until(lambda: f"unmounted {point}" in log.read_text(), "the unmount is logged")
