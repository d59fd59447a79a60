"""Seeded test data, and digests to compare it by."""

import hashlib
import random

KIB = 1 << 10
MIB = 1 << 20


def random_bytes(size, seed=0):
    return random.Random(seed).randbytes(size)


def write_random(path, size, seed=0):
    """Write size bytes that repeat nowhere, so that a misplaced range cannot pass for right."""
    rng = random.Random(seed)
    with path.open("wb") as out:
        for offset in range(0, size, MIB):
            out.write(rng.randbytes(min(MIB, size - offset)))
    return path


def write_tree(top, files, seed=0):
    """Write that many files of up to 16 KiB, fifty to a folder."""
    rng = random.Random(seed)
    for i in range(files):
        path = top / f"d{i // 50:03}" / f"f{i:05}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(rng.randbytes(rng.randint(1, 16 * KIB)))
    return top


def digest(path):
    """The digest of a file, or for a folder the digest of everything in it, by name."""
    if path.is_dir():
        return {child.name: digest(child) for child in path.iterdir()}
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
