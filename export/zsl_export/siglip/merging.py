"""`--fast`: the graph merges similar tokens, so that later blocks have fewer. See docs/design/encoder.md.

Only standard operators with fixed token counts are used, so TensorRT builds it for any batch.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from zsl_export.graphs.builder import Graph, Value
from zsl_runtime.core.arrays import Floats

# The tokens left in these blocks, counted from 1. Others are scaled to it. Early blocks bear merging worst.
_SCHEDULE, _DEPTH, _TOKENS = {4: 120, 5: 96, 7: 72, 9: 48}, 12, 196
_IMPORTANCE_POWER = 2 / 3
_STRETCH_POWER = 0.65
_NEVER = 1e9  # as a cost


@dataclass(frozen=True)
class Merge:
    kept: int
    salience: Floats  # (width,): times a centred unit token, the log of the attention that it will get


def tokens_kept(depth: int, tokens: int) -> dict[int, int]:
    """For each block that merges, by its index, how many tokens reach its MLP. The first never merges."""
    kept = {
        max(1, math.ceil(number * depth / _DEPTH) - 1): math.ceil(left * tokens / _TOKENS)
        for number, left in _SCHEDULE.items()
    }
    return {block: count for block, count in kept.items() if block < depth and count < tokens}


class Merger:
    """Follows the tokens through a tower's blocks. With no merges it adds nothing to the graph."""

    def __init__(self, graph: Graph, tokens: int, merges: Mapping[int, Merge]) -> None:
        self._graph = graph
        self._merges = merges
        self.tokens = tokens
        self._sizes: Value | None = None  # (batch, tokens, 1): for how many patches each token counts
        self._log_sizes: Value | None = None

    def merges_in(self, block: int) -> bool:
        return block in self._merges

    def by_size(self, logits: Value, rank: int) -> Value:
        """Attention logits, with tokens last, raised so that a token counts for all of its patches."""
        if self._log_sizes is None:
            return logits
        shape = [-1, *[1] * (rank - 2), self.tokens]
        return self._graph.op("Add", logits, self._graph.op("Reshape", self._log_sizes, shape))

    def merge(self, x: Value, block: int, rotation: Floats | None = None) -> Value:
        """(batch, tokens, width) to fewer tokens. `rotation` is what the stream has been multiplied by."""
        if not self.merges_in(block):
            return x
        op, merge = self._graph.op, self._merges[block]
        salience = merge.salience if rotation is None else merge.salience @ rotation
        unit = op("LayerNormalization", x, np.full(len(salience), len(salience) ** -0.5))
        cosines = op("MatMul", unit, op("Transpose", unit, perm=[0, 2, 1]))
        log_attention = op("MatMul", unit, salience[:, None])
        members = self._groups(cosines, self._plus_log_sizes(log_attention), merge.kept)

        weights = op("Exp", self._plus_log_sizes(op("Mul", log_attention, 0.5)))
        shares = op("Mul", members, op("Reshape", weights, [-1, 1, self.tokens]))
        shares = op("Div", shares, op("ReduceSum", shares, [2]))
        # The length of a group's mean unit token: 1 if its members agree, and less the more they differ.
        agreement = op("Sqrt", op("ReduceSum", op("Mul", op("MatMul", shares, cosines), shares), [2]))
        # A mean is shorter and blander than its members. So it is stretched, away from the image's mean.
        stretch = op("Exp", op("Mul", op("Log", agreement), -_STRETCH_POWER))
        of_all = op("Mul", op("Sub", stretch, 1.0), 1 / self.tokens)
        merged = op("MatMul", op("Sub", op("Mul", shares, op("Mul", stretch, stretch)), of_all), x)

        self._sizes = op("MatMul", op("Mul", members, agreement), self._sizes or np.ones((self.tokens, 1)))
        self._log_sizes = op("Log", self._sizes)
        self.tokens = merge.kept
        return merged

    def _groups(self, cosines: Value, log_importance: Value, kept: int) -> Value:
        """(batch, kept, tokens), with a one where a token joins a group.

        The tokens that would cost most to merge into a more important one lead the groups, and every other
        joins the cheapest. So of two twins only one goes, and the most important token always stays.
        """
        op = self._graph.op
        slightness = op("Exp", op("Mul", log_importance, -_IMPORTANCE_POWER))
        others = op("Reshape", slightness, [-1, 1, self.tokens])
        # Negative from a token to itself, so that a leader joins its group and none is empty.
        costs = op("Div", op("Sub", 1 - np.eye(self.tokens), cosines), op("Add", slightness, others))
        barred = op("Cast", op("GreaterOrEqual", others, slightness), to=TensorProto.FLOAT)
        # ONNX Runtime 1.23 would run this opset's ReduceMin and Equal on the CPU, amid a GPU's work.
        cheapest = op("TopK", op("Add", costs, op("Mul", barred, _NEVER)), [1], axis=2, largest=0)
        leaders = self._graph.top_indices(cheapest, kept, axis=1)
        choices = op("ArgMin", op("GatherND", costs, leaders, batch_dims=1), axis=1)
        distances = op("Abs", op("Sub", choices, np.arange(kept, dtype=np.int64)[:, None]))
        return op("Cast", op("Less", distances, np.int64(1)), to=TensorProto.FLOAT)

    def _plus_log_sizes(self, logs: Value) -> Value:
        return self._graph.op("Add", logs, self._log_sizes) if self._log_sizes else logs
