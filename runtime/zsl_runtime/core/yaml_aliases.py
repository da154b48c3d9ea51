"""Aliases of aliases let a few lines of YAML stand for more than any program can read."""

import math
from itertools import chain

import yaml

_MOST_REPEATED_MB, _BYTES_A_NODE = 5, 10


class AliasError(yaml.MarkedYAMLError):
    """Its mark is at the anchor."""


def check_aliases(root: yaml.Node) -> None:
    """Raises `AliasError` if they repeat too much, which one that is inside its own anchor does."""
    sizes: dict[yaml.Node, float] = {}
    repeated = 0.0

    def size_of(node: yaml.Node) -> float:
        nonlocal repeated
        if node in sizes:
            repeated += sizes[node]
            if repeated > _MOST_REPEATED_MB * 10**6:
                problem = f"aliases (*name) repeat more than the limit of {_MOST_REPEATED_MB} MB"
                raise AliasError(problem=problem, problem_mark=node.start_mark)
        elif isinstance(node, yaml.ScalarNode):
            sizes[node] = _BYTES_A_NODE + len(node.value)
        else:
            sizes[node] = math.inf
            inner = chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value
            sizes[node] = _BYTES_A_NODE + sum(map(size_of, inner))
        return sizes[node]

    size_of(root)
