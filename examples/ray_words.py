"""Usage: python ray_words.py ADDRESS PATH

Prints the ten commonest words under PATH, which must be in a mount that the nodes have too.
Each split is counted by a task of your own, on a node that holds it.
"""

import random
import sys
from collections import Counter

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import ashlar


def count(split: ashlar.Split) -> Counter[bytes]:
    return Counter(word for line in split.lines() for word in line.split())


def near(split: ashlar.Split, nodes: dict[str, str]) -> object:
    """Ray takes one node, so tasks are spread over the replicas here."""
    holders = [nodes[host] for host in split.hosts if host in nodes]
    return NodeAffinitySchedulingStrategy(random.choice(holders), soft=True) if holders else None


if __name__ == "__main__":
    ray.init(sys.argv[1])
    nodes = {node["NodeManagerAddress"]: node["NodeID"] for node in ray.nodes() if node["Alive"]}
    task = ray.remote(count)
    futures = [
        task.options(scheduling_strategy=near(split, nodes)).remote(split)
        for split in ashlar.splits(sys.argv[2])
    ]
    for word, times in sum(ray.get(futures), Counter[bytes]()).most_common(10):
        print(times, word.decode(errors="replace"))
