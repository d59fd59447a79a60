"""`ashlar map` when commands, inputs or the user get in the way."""

import gzip
import os
import pty
import signal
import subprocess

import pytest

from harness.files import MIB
from harness.jobs import parts, processes_with, prose
from harness.programs import ASHLAR, refusal, run
from harness.waiting import wait_until

TEXT = prose(3 * MIB)


@pytest.fixture
def command(a):
    (a / "in").write_bytes(TEXT)
    return [ASHLAR, "map", "--input", a / "in", "--output", a / "out"]


def test_failing_commands_are_named_and_leave_nothing(a, command):
    second_fails = '[ "$mapreduce_task_partition" != 1 ] || { echo boom >&2; exit 2; }; cat'
    cases = [
        ([second_fails], [f"{a}/in at offset {MIB}", "3 attempts", "status 2", "    boom\n"]),
        (["no-such-mapper"], ["status 127", "no-such-mapper"]),
        (["kill -9 $$"], ["the mapper was killed by signal 9"]),
        (["cat", "--combiner", "exit 3", "--reducer", "cat"], ["combiner exited with status 3"]),
        (["head", "--reducer", r"printf '\033[2J' >&2; false"], ["reduce task 0", r"\x1b[2J"]),
        (["tr -d '\n'", "--reducers", 1, "--sort-memory", "1M"], ["raise --sort-memory"]),
    ]
    for words, expected in cases:
        said = refusal(*command, "--mapper", *words)
        assert [text for text in expected if text not in said] == [], said
        assert os.listdir(a) == ["in"]

    spilling = ["--mapper", "seq 200000", "--reducers", 1, "--sort-memory", "1M"]
    assert "TMPDIR" in refusal("env", f"TMPDIR={a}/none", *command, *spilling)


def test_commands_may_stop_reading_early(a, command):
    run(*command, "--mapper", "head -n 1; yes | head -n 300000", "--reducer", "tail -n 1 | head")
    assert parts(a / "out")[0].count(b"\n") == 1
    run(*command[:-1], a / "other", "--mapper", "cat", "--reducer", "head -n 1")
    assert parts(a / "other") == [b"\n"]


def test_flood_of_standard_error_is_cut_to_its_end(a, command):
    mapper = "{ yes noise | head -c 5000000; head -c 5000000 /dev/zero; echo; echo end; } >&2; cat"

    said = run(*command, "--mapper", mapper).stderr

    assert b"".join(parts(a / "out")) == TEXT
    assert said.count("    end\n") == 3
    assert len(said) < 20000


def test_retried_task_appears_once(a, command, workspace):
    def fails_once(role):
        marker = f"{workspace.path}/{role}-$mapreduce_task_partition"
        return f"cat; echo reporter:counter:g,{role},1 >&2; ! mkdir {marker} 2>/dev/null"

    said = run(*command, "--mapper", fails_once("copy")).stderr
    assert b"".join(parts(a / "out")) == TEXT
    assert "3 retried" in said
    assert "g,copy = 3" in said

    run(*command[:-1], a / "sorted", "--mapper", fails_once("m"), "--reducer", fails_once("r"))
    assert parts(a / "sorted")[0].splitlines() == sorted(TEXT.splitlines())


def test_output_is_never_replaced(a, command):
    said = refusal(*command, "--mapper", f"mkdir -p {a}/out")
    assert "already exists" in said
    assert "already exists" in refusal(*command, "--mapper", f"touch {a}/ran")
    assert sorted(os.listdir(a)) == ["in", "out"]
    assert os.listdir(a / "out") == []
    assert "already exists" in refusal(*command[:-1], ":/", "--mapper", "cat")


def test_bad_inputs_are_named(cluster, a, workspace):
    packed = gzip.compress(TEXT[:100000])
    (a / "cut.gz").write_bytes(packed[:-5])
    (a / "plain.gz").write_bytes(TEXT[:100])
    (a / "trailing.gz").write_bytes(packed + b"junk")
    os.mkfifo(a / "pipe")
    before = os.listdir(a)
    cases = {
        ":/cut.gz": "cut short",
        ":/plain.gz": "not gzip data",
        ":/trailing.gz": "not gzip data",
        ":/missing": "No such file",
        ":/pipe": "neither a regular file nor a folder",
        str(workspace.path): "not inside an Ashlar mount",
    }
    for source, cause in cases.items():
        words = ["map", "--input", source, "--output", ":/out", "--mapper", "cat"]
        said = cluster.ashlar(*words, status=1).stderr
        assert source in said
        assert cause in said
    assert os.listdir(a) == before


def test_input_that_shrinks_fails_the_job(a, command):
    assert "shrunk" in refusal(*command, "--jobs", 1, "--mapper", f"truncate -s 9 {a}/in; cat")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda n: n.name)
def test_signal_leaves_no_output_and_no_processes(a, command, workspace, number):
    seconds = f"1000.{os.getpid()}"
    mapper = f'cat; [ "$mapreduce_task_partition" = 0 ] || {{ sleep {seconds} | sleep {seconds}; }}'
    running = workspace.spawn("job", *command, "--mapper", mapper, "--jobs", 2)
    wait_until(lambda: len(processes_with(seconds)) == 4, "two mappers hang")

    running.send(number)

    assert running.wait() == -number
    wait_until(lambda: not processes_with(seconds), "the mappers are gone")
    left = [name for name in os.listdir(a) if name != "in"]
    assert [name[:12] for name in left] == ([] if number == signal.SIGINT else [".ashlar-map-"])


def test_progress_bar_on_a_terminal(command):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        subprocess.run([*command, "--mapper", "wc -l"], stderr=theirs, check=True, timeout=60)
        shown = b""
        while b"read locally" not in shown:
            shown += terminal.read(4096)
        os.close(theirs)
    assert b"% map: 0 of 3 tasks" in shown
    assert b"\r\x1b[Kashlar map: wrote " in shown


def test_missing_python_package_is_explained(a, command):
    engine = ["--mapper", "cat", "--engine", "dask://127.0.0.1:1"]
    assert "ASHLAR_PYTHON" in refusal("env", f"ASHLAR_PYTHON={a}/none", *command, *engine)
    assert os.listdir(a) == ["in"]


def test_wrong_usage():
    whole = ["--input", ":/in", "--output", ":/out", "--mapper", "cat"]
    for at in (0, 2, 4):
        assert whole[at] in refusal(ASHLAR, "map", *whole[:at], *whole[at + 2 :], status=2)
    for words in (
        ["--reducers", "0", "--reducer", "cat"],
        ["--reducers", "many"],
        ["--reducer", ""],
        ["--combiner", "cat"],
        ["--engine", "spark://h:1"],
        ["--sort-memory", "1K"],
        ["--locality-wait", "soon"],
        ["--jobs", "0"],
    ):
        assert words[0] in refusal(ASHLAR, "map", *whole, *words, status=2)
    assert "not a task" in refusal(ASHLAR, "task", input="nonsense\n")
    assert "version 99" in refusal(ASHLAR, "task", input="CgIIYw==\n")
