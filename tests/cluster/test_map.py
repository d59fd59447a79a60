"""`ashlar map` on the local engine: which bytes reach which command, and what comes out."""

import gzip
import os
import random
import re
from collections import Counter

from harness.files import MIB, random_bytes
from harness.jobs import SEARCH_PATH, WORDCOUNT, counted_by_coreutils, output_lines, parts, prose
from harness.programs import ASHLAR, NOBODY, SOURCE, run

BS = MIB
# The peak resident size, in KiB, of the mapper's parent, which is the job.
PEAK = "awk '/VmHWM/ { print $2 }' /proc/$PPID/status"


def job(source, output, mapper, *options):
    run(ASHLAR, "map", "--input", source, "--output", output, "--mapper", mapper, *options)
    return parts(output)


def test_word_count_equals_coreutils(a):
    text = prose(3 * BS + 1234)
    (a / "corpus").write_bytes(text)

    said = run("env", SEARCH_PATH, WORDCOUNT, a / "corpus", a / "out", "--reducers", 3).stderr

    assert output_lines(a / "out") == counted_by_coreutils(text)
    assert "100% read locally; 4 map tasks, 3 reduce tasks" in said
    assert said.count("\n") == 1
    for part in parts(a / "out"):
        keys = [line.split(b"\t")[0] for line in part.splitlines()]
        assert len(keys) > 100
        assert keys == sorted(keys)
    assert sorted(os.listdir(a)) == ["corpus", "out"]


def test_matrix_times_vector(a):
    rng = random.Random(0)
    vector = [rng.randint(-9, 9) for _ in range(500)]
    cells = [(rng.randrange(300), rng.randrange(500), rng.randint(-99, 99)) for _ in range(120000)]
    (a / "matrix").write_text("".join(f"{i} {j} {value}\n" for i, j, value in cells))
    (a / "it's x").write_text("".join(f"{j} {value}\n" for j, value in enumerate(vector)))
    expected = Counter()
    for i, j, value in cells:
        expected[i] += value * vector[j]

    run("env", SEARCH_PATH, SOURCE / "examples/matvec", a / "matrix", a / "it's x", a / "y")

    assert dict(map(int, line.split()) for line in output_lines(a / "y")) == expected


def test_each_line_at_a_block_boundary_has_one_owner(a):
    (a / "in").mkdir()
    cases = [(ending, at) for ending in (b"\n", b"\r\n") for at in range(BS - 2, BS + 3)]
    texts = [b"first\n".ljust(at, b"x") + ending + b"next\nunended" for ending, at in cases]
    for number, text in enumerate(texts):
        (a / "in" / f"{number}").write_bytes(text)

    found = job(a / "in", a / "out", "cat")

    assert len(found) == 2 * len(texts)
    for text, first, second in zip(texts, found[::2], found[1::2], strict=True):
        assert first + second == text
        assert first.endswith(b"\n")
        assert second in (b"unended", b"next\nunended")


def test_line_of_many_blocks_goes_whole_to_one_mapper_in_flat_memory(a):
    peaks = {}
    for blocks in (5, 60):
        (a / f"{blocks}").write_bytes(b"x" * (blocks * BS) + b"\n")
        found = job(a / f"{blocks}", a / f"{blocks}.out", f"wc -c; {PEAK}", "--jobs", 1)
        assert [int(part.split()[0]) for part in found] == [blocks * BS + 1] + [0] * blocks
        peaks[blocks] = int(found[0].split()[1])
    assert peaks[60] - peaks[5] < 25 * 1024


def test_whole_files_are_neither_cut_nor_joined(a):
    table = b"id,text\n1,".ljust(BS - 2, b"x") + b'"a\nb"\n2,c\n'
    (a / "in").mkdir()
    for name, data in {"big.csv": table, "one": b"1", "two": b"2"}.items():
        (a / "in" / name).write_bytes(data)

    assert job(a / "in", a / "out", "cat", "--whole-files") == [table, b"1", b"2"]


def test_binary_bytes_and_holes_pass_unchanged(a):
    data = random_bytes(2 * BS + 77)
    (a / "in").write_bytes(data)
    os.truncate(a / "in", 3 * BS)
    data = data.ljust(3 * BS, b"\0")

    assert b"".join(job(a / "in", a / "copy", "cat")) == data
    (ordered,) = job(a / "in", a / "sorted", "cat", "--reducer", "cat")
    lines = sorted(data.split(b"\n"), key=lambda line: line.partition(b"\t"))
    assert ordered == b"\n".join(lines) + b"\n"


def test_empty_input(a):
    (a / "folder").mkdir()
    (a / "file").touch()

    assert job(a / "folder", a / "1", "cat") == []
    assert job(a / "folder", a / "2", "cat", "--reducer", "wc -l") == [b"0\n"]
    assert job(a / "file", a / "3", "wc -c") == [b"0\n"]
    assert job(a / "file", a / "4", "cat", "--combiner", "cat", "--reducers", 2) == [b"", b""]


def test_folders_are_read_in_order_with_any_names(cluster, a):
    names = [b"a b", b"c\nd", b"e\xff", b"sub/deeper/f", b"z"]
    for number, name in enumerate([*names, b".hidden", b"_SUCCESS", b"_logs/x"]):
        path = a / "in" / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"%d" % number)
    (a / "in/link").symlink_to("z")
    os.mkfifo(a / "in/pipe")

    assert job(a / "in", a / "joined", "cat") == [b"0\n1\n2\n3\n4"]
    mapper = 'printf %s "$mapreduce_map_input_file"'
    inputs = ["--input", ":/in/z", "--input", ":/in"]
    cluster.ashlar("map", *inputs, "--output", ":/new/o\n/", "--mapper", mapper, "--whole-files")
    assert parts(a / "new/o\n") == [b":/in/" + name for name in [b"z", *names]]


def test_gzip_is_read_through(a):
    noise = random_bytes(BS + BS // 2)
    (a / "in").mkdir()
    (a / "in/a.gz").write_bytes(gzip.compress(noise, 1) + gzip.compress(b"\nsecond member\n"))
    (a / "in/b").write_bytes(b"plain\n")
    (a / "in/c.gz").write_bytes(gzip.compress(b"again\n" * BS))

    found = b"".join(job(a / "in", a / "out", "cat"))

    assert found == noise + b"\nsecond member\nplain\n" + b"again\n" * BS


def test_small_files_share_processes(cluster, a):
    quick = cluster.mount("quick", "write_behind")
    (quick / "in").mkdir()
    for number in range(2000):
        (quick / "in" / f"{number}").write_text(f"{number}\n")
    cluster.unmount("quick")

    assert len(job(a / "in", a / "copy", "cat")) == 1
    (found,) = job(a / "in", a / "sum", "wc -l", "--reducer", "cat")
    assert sum(map(int, found.split())) == 2000
    assert len(found.split()) < 10


def test_sorting_stays_within_its_memory(a, workspace, monkeypatch):
    (a / "in").write_bytes(b"\n")
    monkeypatch.setenv("TMPDIR", str(workspace.folder("spill")))

    def peak(count, memory):
        """The combiner sees every line, but leaves little to be written to the cluster."""
        options = ["--combiner", "LC_ALL=C sort -c && echo sorted", "--reducer", PEAK]
        mapper = f"yes {'x' * 1000} | head -n {count} | cat -n | tr 0-9 9876543210"
        return int(job(a / "in", a / f"{count}", mapper, *options, "--sort-memory", memory)[0])

    assert peak(60000, "4M") - peak(10, "4M") < 25 * 1024
    assert not os.listdir(workspace.path / "spill")


def test_every_line_survives_spills_and_a_combiner_that_reorders(a):
    (a / "in").write_bytes(b"".join(b"%d\t%d\n" % (n * 7919 % 50021, n) for n in range(250000)))
    options = ["--combiner", "tac", "--reducers", 2, "--sort-memory", "1M"]

    found = [part.splitlines() for part in job(a / "in", a / "out", "cat", *options)]

    assert all(lines == sorted(lines) for lines in found)
    assert sorted(found[0] + found[1]) == sorted((a / "in").read_bytes().splitlines())
    assert not {line.split()[0] for line in found[0]} & {line.split()[0] for line in found[1]}


def test_streaming_variables_and_counters(a):
    (a / "in").write_bytes(prose(BS + 10))
    mapper = (
        "echo reporter:counter:g,tasks,2 >&2; echo reporter:status:fine >&2; echo"
        " $mapreduce_task_partition $mapreduce_map_input_start $mapreduce_map_input_length"
    )

    said = run(ASHLAR, "map", "--input", a / "in", "--output", a / "out", "--mapper", mapper).stderr

    assert parts(a / "out") == [b"0 0 %d\n" % BS, b"1 %d 10\n" % BS]
    assert re.fullmatch(r".*counter g,tasks = 4\n.*wrote .*\n", said)


def test_job_acts_as_its_user(cluster, a):
    conf = cluster.enroll("nobody", "user", "--uid", NOBODY.pw_uid, "--gid", NOBODY.pw_gid)
    (a / "home").mkdir()
    (a / "home").chmod(0o777)
    for name, mode in {"open": 0o644, "secret": 0o600}.items():
        (a / name).write_text("text\n")
        (a / name).chmod(mode)
    command = [ASHLAR, "-c", conf, "map", "--mapper", "cat", "--input"]

    run(*command, ":/open", "--output", ":/home/out", umask=0o022)
    assert (a / "home/out/part-00000").stat().st_uid == NOBODY.pw_uid
    for source, output in ((":/secret", ":/home/other"), (":/open", ":/out")):
        assert "Permission denied" in run(*command, source, "--output", output, status=1).stderr
    assert os.listdir(a / "home") == ["out"]
