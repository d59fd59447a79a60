"""`ashlar cp`, in and out."""

import os
import signal
import stat

from harness.files import MIB, digest, write_random, write_tree
from harness.programs import ASHLAR, NOBODY, refusal, run


def describe(top):
    """All that a copy must keep, by name."""
    found = {}
    for path in [top, *top.rglob("*")]:
        status = path.lstat()
        row = [status.st_mode, status.st_mtime_ns, status.st_uid, status.st_gid]
        if stat.S_ISREG(status.st_mode):
            row += [status.st_nlink, digest(path)]
        elif stat.S_ISLNK(status.st_mode):
            row.append(os.readlink(path))
        found[path.relative_to(top)] = row
    return found


def make_tree(top):
    write_tree(top, 150)
    write_random(top / "large", 5 * MIB + 1)
    (top / os.fsdecode(b"odd \n\xff")).touch()
    with (top / "sparse").open("wb") as file:
        file.seek(3 * MIB)
        file.write(b"middle")
        file.truncate(9 * MIB)
    (top / "dangling").symlink_to("../nowhere")
    os.link(top / "large", top / "d000/hard")
    os.mkfifo(top / "pipe")
    if os.geteuid() == 0:
        os.chown(top / "large", NOBODY.pw_uid, NOBODY.pw_gid)
    (top / "large").chmod(0o4751)
    (top / "d001/f00050").chmod(0o444)
    (top / "d001").chmod(0o750)
    for name in ("large", "dangling", "d002"):
        os.utime(top / name, ns=(1, 10**18 + 1), follow_symlinks=False)
    return top


def test_tree_goes_in_across_and_out_unchanged(cluster, a, workspace):
    tree = make_tree(workspace.path / "tree")
    expected = describe(tree)

    cluster.ashlar("cp", tree, ":/")
    cluster.kill("nn1", "dn1", "dn2", "dn3")
    cluster.up()
    assert describe(a / "tree") == expected
    assert (a / "tree/sparse").stat().st_blocks * 512 <= MIB

    run(ASHLAR, "cp", a / "tree", a / "twin")
    run(ASHLAR, "cp", a / "twin", workspace.path / "back")
    assert describe(workspace.path / "back") == expected


def test_second_run_copies_only_what_differs(cluster, a, workspace):
    tree = make_tree(workspace.path / "tree")
    cluster.ashlar("cp", tree, ":/copy")
    assert " 0 bytes copied" in cluster.ashlar("cp", tree, ":/copy").stderr

    (a / "copy/d000/hard").unlink()
    (a / "copy/d000/hard").write_text("no longer a link")
    (a / "copy/dangling").unlink()
    (a / "copy/dangling").write_text("no longer a symbolic link")
    (tree / "d000/f00001").write_text("five.")
    (tree / "d000/f00002").chmod(0o600)
    os.link(tree / "d000/f00003", tree / "new-link")
    cluster.ashlar("cp", tree, ":/copy")
    assert describe(a / "copy") == describe(tree)

    (tree / "d000/f00001").write_text("seven..")
    assert " 7 bytes copied" in cluster.ashlar("cp", tree, ":/copy").stderr


def test_large_file_resumes_where_its_copy_was_killed(cluster, a, workspace):
    """The limit on file size ends the first run at a known point."""
    write_random(a / "large", 8 * MIB)
    out = workspace.folder("out")
    command = [ASHLAR, "cp", a / "large", out]
    run("prlimit", f"--fsize={5 * MIB + 9}", "--core=0", *command, status=-signal.SIGXFSZ)
    assert not (out / "large").exists()
    with (a / "large").open("r+b") as file:
        file.seek(3 * MIB + 5)
        file.write(b"changed since")

    assert "5.0 MiB copied, 3.0 MiB already there" in run(*command).stderr.replace("\xa0", " ")
    assert digest(out) == {"large": digest(a / "large")}


def test_full_cluster_fails_the_copy_and_keeps_the_old_file(start_cluster, workspace):
    cluster = start_cluster(block_size="1M", capacity="24M")
    (cluster.mnt / "file").write_text("old")
    source = write_random(workspace.path / "file", 40 * MIB)

    assert "No space left" in cluster.ashlar("cp", source, ":/", status=1).stderr
    assert (cluster.mnt / "file").read_text() == "old"


def test_one_failure_does_not_stop_the_rest(cluster, a, workspace):
    tree = write_tree(workspace.path / "tree", 60)
    (a / "copy/d000/f00007").mkdir(parents=True)

    said = cluster.ashlar("cp", "-T", tree, ":/copy", status=1).stderr

    assert ":/copy/d000/f00007: Is a directory" in said
    assert digest(a / "copy/d001") == digest(tree / "d001")


def test_refusals(cluster, a, workspace):
    tree = write_tree(workspace.path / "tree", 2)
    file = tree / "d000/f00000"
    cluster.ashlar("cp", file, tree, ":/")
    cases = [
        ([tree / "missing", ":/"], "missing: No such file"),
        ([file, ":/missing/file"], ":/missing: No such file"),
        ([file, tree, ":/f00000"], "not a folder"),
        ([file, ":/missing/"], "not a folder"),
        ([tree, ":/f00000"], "Not a directory"),
        ([file, file, ":/"], "two sources"),
        ([file, workspace.path / "local"], "not inside an Ashlar mount"),
        ([":/tree", ":/tree/d000"], "the copy itself"),
    ]
    for operands, cause in cases:
        assert cause in cluster.ashlar("cp", *operands, status=1).stderr
    assert digest(a / "f00000") == digest(file)
    assert "missing" in refusal(ASHLAR, "cp", file, status=2)
