"""Every program explains itself, and its man page keeps up with it."""

import re

import pytest

from harness.programs import ASHLAR, PROGRAMS, SOURCE, refusal, run

each_program = pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.name)


def manual(name):
    """A man page's source, without the escapes that would hide a word."""
    (page,) = (SOURCE / "man").glob(f"{name}.[0-9]")
    return re.sub(r"\\f[BIRP]|\\[&%]", "", page.read_text()).replace("\\-", "-")


def undocumented(help_text, page):
    options = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", help_text))
    assert options
    return {o for o in options if not re.search(rf"(?<![\w-]){o}(?![\w-])", page)}


@each_program
def test_every_option_is_in_the_man_page(program):
    assert not undocumented(run(program, "--help").stdout, manual(program.name))


def test_every_command_and_its_options_are_in_the_man_page():
    page = manual("ashlar")
    listing = run(ASHLAR, "--help").stdout.split("Commands:")[1].split("\n\n")[0]
    commands = re.findall(r"^  ([a-z-]+(?: [a-z-]+)?)  ", listing, re.MULTILINE)
    assert {"init", "status"} <= set(commands)
    for command in commands:
        assert command in page
        assert not undocumented(run(ASHLAR, *command.split(), "--help").stdout, page), command


def test_every_setting_is_in_the_man_page(workspace):
    conf = workspace.path / "conf"
    run(ASHLAR, "init", conf, "--namenode", workspace.unused_address())
    settings = re.findall(r"^(?:# ?)?(\w+) =", (conf / "ashlar.conf").read_text(), re.MULTILINE)
    assert "block_size" in settings
    page = manual("ashlar.conf")
    assert [setting for setting in settings if setting not in page] == []


@each_program
def test_version(program):
    assert re.search(r"\d+\.\d+\.\d+", run(program, "--version").stdout)


@each_program
def test_unknown_option_is_wrong_usage(program):
    assert "--no-such-option" in refusal(program, "--no-such-option", status=2)
