"""Where the programs under test are, and how to run a command to its end."""

import os
import pwd
import re
import shlex
import subprocess
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("ASHLAR_BUILD", SOURCE / "build")).resolve()
ASHLAR = BUILD / "bin/ashlar"
NAMENODE = BUILD / "bin/ashlar-namenode"
DATANODE = BUILD / "bin/ashlar-datanode"
GATEWAY = BUILD / "bin/ashlar-gateway"
MOUNT = BUILD / "sbin/mount.ashlar"
LIBRARY_CLIENT = BUILD / "tests/library/library_client"
PROGRAMS = (ASHLAR, NAMENODE, DATANODE, GATEWAY, MOUNT)

NOBODY = pwd.getpwnam("nobody")

# What the sanitizers, GLib and the C library print when a program has a bug.
CRASH = re.compile(
    r"^.*(Sanitizer|runtime error:|[Aa]ssertion .*failed|should not be reached|-CRITICAL \*\*"
    r"|stack smashing|double free)",
    re.MULTILINE,
)


def as_user(uid=NOBODY.pw_uid, gid=NOBODY.pw_gid, groups=()):
    """The words that go before a command to run it as an ordinary user."""
    extra = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={gid}", extra]


def run(*argv, status=0, timeout=150, **options):
    """Run a command, which must exit with status (None: any) and must not crash."""
    words = [str(word) for word in argv]
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(
        words, capture_output=True, errors="replace", timeout=timeout, check=False, **options
    )
    story = f"{shlex.join(words)}: exit {result.returncode}\n{result.stdout[-4000:]}{result.stderr}"
    assert not CRASH.search(result.stderr), story
    assert status in (None, result.returncode), story
    return result


def refusal(*argv, status=1, **options):
    """Run a command that must fail, and return what it said about it."""
    message = run(*argv, status=status, **options).stderr
    assert message.strip(), "the command failed without a word"
    return message


def set_options(settings):
    """Settings as the --set options of `ashlar init` and `ashlar local up`."""
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
