"""Usage: python dask_words.py SCHEDULER PATH

Prints the ten commonest words under PATH, which must be in a mount that the workers have too.
Each split is counted by a task of your own, on a worker that holds it.
"""

import sys
from collections import Counter

from distributed import Client

import ashlar


def count(split: ashlar.Split) -> Counter[bytes]:
    return Counter(word for line in split.lines() for word in line.split())


if __name__ == "__main__":
    with Client(sys.argv[1]) as client:
        futures = [
            client.submit(count, split, workers=split.hosts, allow_other_workers=True)
            for split in ashlar.splits(sys.argv[2])
        ]
        total = sum(client.gather(futures), Counter[bytes]())
    for word, times in total.most_common(10):
        print(times, word.decode(errors="replace"))
