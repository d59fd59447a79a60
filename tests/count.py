"""Usage: count.py BUILD_DIR...

Prints "N passed, N failed, N skipped" for the cases that scripts/test last ran in those folders.
"""

import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def unit_outcomes(result_file: Path) -> list[str]:
    """The cases of one cmocka program, from Automake's verdict and the TAP lines in its log."""
    log = result_file.with_suffix(".log").read_text(errors="replace")
    outcomes = [
        "skipped" if "# SKIP" in rest else "failed" if negation else "passed"
        for negation, rest in re.findall(r"^(not )?ok \d+ (.*)", log, re.MULTILINE)
    ]
    verdict = result_file.read_text()
    if ":test-result: SKIP" in verdict:
        return [*outcomes, "skipped"]
    if ":test-result: PASS" in verdict:
        return outcomes or ["passed"]
    # A crash or a leak fails the program without failing a case.
    return outcomes if "failed" in outcomes else [*outcomes, "failed"]


def cluster_outcomes(junit_file: Path) -> list[str]:
    """One outcome for each test, though one that also fails in its teardown is listed twice."""
    if not junit_file.exists():
        return ["failed"]
    tags: dict[tuple[str | None, str | None], set[str]] = {}
    for case in ElementTree.parse(junit_file).iter("testcase"):
        tags.setdefault((case.get("classname"), case.get("name")), set()).update(
            child.tag for child in case
        )
    return [
        "failed" if found & {"failure", "error"} else "skipped" if "skipped" in found else "passed"
        for found in tags.values()
    ]


def main() -> int:
    counts: Counter[str] = Counter()
    for build in map(Path, sys.argv[1:]):
        for result_file in build.glob("tests/*/*.trs"):
            counts.update(unit_outcomes(result_file))
        counts.update(cluster_outcomes(build / "cluster-tests.xml"))
    print(", ".join(f"{counts[word]} {word}" for word in ("passed", "failed", "skipped")))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
