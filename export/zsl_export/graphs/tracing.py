"""Turns NumPy code into ONNX nodes, by running it on a stand-in for an array.

The code is run for one picture, and each tensor in the graph has the batch as one more axis, in front.
What does not depend on the picture stays an array, and ends as a constant. The graph computes in float32.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray
from onnx import ModelProto, helper

from zsl_export.graphs.builder import Graph, Value
from zsl_runtime.core.arrays import soft_maximum
from zsl_runtime.core.errors import ZslError

Shape = tuple[int, ...]

# By the kind of a NumPy type. Pixels are unsigned, and TensorRT computes nothing in those.
_GRAPH_TYPES: dict[str, np.dtype[Any]] = dict(
    zip("fuib", map(np.dtype, ("f4", "f4", "i8", "?")), strict=True)
)
_ELEMENTWISE = {
    np.add: "Add", np.subtract: "Sub", np.multiply: "Mul", np.divide: "Div", np.negative: "Neg",
    np.maximum: "Max", np.minimum: "Min", np.exp: "Exp", np.log: "Log", np.sqrt: "Sqrt", np.tanh: "Tanh",
    np.rint: "Round", np.bitwise_and: "And", np.bitwise_or: "Or", np.invert: "Not", np.equal: "Equal",
    np.absolute: "Abs",
    np.less: "Less", np.less_equal: "LessOrEqual", np.greater: "Greater", np.greater_equal: "GreaterOrEqual",
}  # fmt: skip


class UntraceableError(ZslError):
    def __init__(self, step: str) -> None:
        super().__init__(f"This model cannot be a portable graph, since it {step}. Export a bundle instead.")


@dataclass(frozen=True)
class Trace:
    graph: Graph
    batch: Value  # a list that holds its size
    graph_named: Callable[[str], ModelProto]  # gives a graph that the code runs, which is then inlined

    def array(self, value: Value, like: Any, shape: Shape | None = None) -> Any:
        """For a tensor with the elements of `like`, which are in the same shape unless one is given."""
        storage = _Storage(value, np.shape(like) if shape is None else shape, np.size(like))
        return Traced(self, storage, np.arange(storage.size).reshape(np.shape(like)), like.dtype)

    def tensor(self, array: Any, dtype: DTypeLike, shape: Shape | None = None) -> Value:
        """(batch, *shape) for a stand-in, and (1, *shape) for a constant."""
        wanted, shape = _GRAPH_TYPES[np.dtype(dtype).kind], np.shape(array) if shape is None else shape
        if not isinstance(array, Traced):
            return self.graph.constant(np.asarray(array, wanted).reshape(1, *shape))
        value, storage = array.storage.value, array.storage
        if not np.array_equal(array.places.ravel(), np.arange(storage.size)):
            value = self.graph.op("Gather", self._flat(storage), array.places.reshape(shape), axis=1)
        elif shape != storage.shape:
            value = self.graph.op("Reshape", value, [-1, *shape])
        if wanted != _GRAPH_TYPES[array.dtype.kind]:
            value = self.graph.op("Cast", value, to=helper.np_dtype_to_tensor_dtype(wanted))
        return value

    def batched(self, array: Any, dtype: DTypeLike, shape: Shape | None = None) -> Value:
        """As `tensor`, but a constant is repeated for each picture."""
        value, rank = self.tensor(array, dtype, shape), np.ndim(array) if shape is None else len(shape)
        if isinstance(array, Traced):
            return value
        sizes = self.graph.op("Concat", self.batch, [1] * rank, axis=0) if rank else self.batch
        return self.graph.op("Expand", value, sizes)

    def _flat(self, storage: "_Storage") -> Value:
        return self.graph.op("Reshape", storage.value, [-1, storage.size])


@dataclass
class _Storage:
    """What an array shares with its views."""

    value: Value
    shape: Shape
    size: int
    constant: NDArray[Any] | None = None  # its elements, while they are the same for every picture


class Traced(NDArrayOperatorsMixin):
    """The stand-in. Indexing rearranges its `places` in the storage, so NumPy's own rules apply to that."""

    def __init__(
        self, trace: Trace, storage: _Storage, places: NDArray[np.intp], dtype: np.dtype[Any]
    ) -> None:
        self.trace, self.storage, self.places, self.dtype = trace, storage, places, dtype
        self.shape, self.ndim, self.size = places.shape, places.ndim, places.size

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __bool__(self, *_: object, **__: object) -> NoReturn:
        raise UntraceableError("reads a value outside NumPy")

    __array__ = __float__ = __index__ = __bool__

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else UntraceableError(f"uses an array's {name}")

    def __getitem__(self, key: Any) -> Any:
        key = key if isinstance(key, tuple) else (key,)
        axes = [axis for axis, part in enumerate(key) if isinstance(part, Traced)]
        if not axes:
            return self._view(self.places[key])
        indices = key[axes[0]]
        if indices.dtype == bool:
            raise UntraceableError("picks elements by their values")
        if len(axes) > 1 or (axes[0] and indices.size > 1) or any(part is None for part in key[: axes[0]]):
            raise UntraceableError("indexes by several values at once")
        first = np.arange(self.size).reshape(self.shape)[_blanks(key)]
        return _gather(self, first, indices[(..., *[None] * (first.ndim - indices.ndim))], axes[0])

    def __setitem__(self, key: Any, given: Any) -> None:
        if not (places := self.places[key]).size:
            return
        storage, trace = self.storage, self.trace
        whole = Traced(trace, storage, np.arange(storage.size), self.dtype)
        sources = np.arange(storage.size)
        sources[places] = storage.size + np.arange(np.size(given)).reshape(np.shape(given))
        both = trace.tensor(whole, self.dtype), trace.batched(given, self.dtype, (np.size(given),))
        storage.value = trace.graph.op("Gather", trace.graph.op("Concat", *both, axis=1), sources, axis=1)
        storage.shape, storage.constant = (storage.size,), None

    def _view(self, places: Any) -> Any:
        if not places.size:
            return np.zeros(places.shape, self.dtype)
        view = Traced(self.trace, self.storage, np.asarray(places), self.dtype)
        return view if np.may_share_memory(places, self.places) else view.copy()

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        if options.keys() - {"order", "dtype", "axis"} or (out and not isinstance(out[0], Traced)):
            raise UntraceableError(f"uses {ufunc.__name__} in place")
        if method == "reduceat" and ufunc in (np.add, np.maximum):
            result = _reduce_at(ufunc, *inputs, **options)
        elif method == "reduce" and ufunc is np.logaddexp and self.ndim == 1:
            result = soft_maximum(*inputs)[0]
        elif method != "__call__" or ufunc not in (*_ELEMENTWISE, np.square, np.matmul):
            raise UntraceableError(f"uses {ufunc.__name__}")
        elif ufunc is np.square:
            result = self * self
        elif ufunc is np.matmul:
            result = _product(*inputs)
        else:
            with np.errstate(all="ignore"):
                like = ufunc(*_blanks(inputs), **options)
            dtype = np.result_type(*_blanks(inputs), like)
            result = self._elementwise(_ELEMENTWISE[ufunc], like, [(one, dtype) for one in inputs])
        if out:
            out[0][...] = result
        return out[0] if out else result

    def _elementwise(self, kind: str, like: Any, operands: Sequence[tuple[Any, DTypeLike]]) -> Any:
        if not like.size:
            return like
        tensors = [
            self.trace.tensor(one, dtype, (1,) * (like.ndim - np.ndim(one)) + np.shape(one))
            for one, dtype in operands
        ]
        return self.trace.array(self.trace.graph.op(kind, *tensors), like)

    def __array_function__(self, function: Any, _: object, given: Sequence[Any], options: Any) -> Any:
        trace, first = self.trace, given[0]
        if function in (np.shape, np.ndim, np.size, np.result_type):
            return function(*_blanks(given), **options)
        if function in (np.full, np.zeros, np.full_like, np.asarray):  # to be written to, or indexed by value
            constant = function(*_blanks(given), **options)
            if not constant.size:
                return constant
            array = trace.array(trace.batched(constant, constant.dtype), constant)
            array.storage.constant = constant.ravel()
            return array
        if function in (np.broadcast_to, np.split, np.hsplit):
            places = function(first.places, *given[1:], **options)
            return list(map(self._view, places)) if isinstance(places, list) else self._view(places)
        if function in (np.concatenate, np.hstack, np.array):
            like = function(_blanks(first), *given[1:], **options)
            axis = min(1, like.ndim - 1) if function is np.hstack else options.get("axis", 0)
            parts = [part[None] if function is np.array else part for part in first if np.size(part)]
            tensors = [trace.batched(part, like.dtype) for part in parts]
            return trace.array(trace.graph.op("Concat", *tensors, axis=axis % like.ndim + 1), like)
        if function is np.where:
            like = np.where(*_blanks(given))
            operands = list(zip(given, (bool, like.dtype, like.dtype), strict=True))
            return self._elementwise("Where", like, operands)
        if function not in _FUNCTIONS:
            raise UntraceableError(f"uses {function.__name__}")
        return _FUNCTIONS[function](*given, **options)

    def _reduce(self, kind: str, axis: int | None = None, keepdims: bool = False, **options: Any) -> Any:
        if options.keys() - {"dtype"}:
            raise UntraceableError(f"reduces with {', '.join(options)}")
        like = getattr(_blanks(self), kind.removeprefix("Reduce").lower())(axis, keepdims=keepdims, **options)
        graph, axes = self.trace.graph, range(self.ndim) if axis is None else [axis % self.ndim]
        if kind.startswith("Arg"):
            (only,) = axes
            value = graph.op(kind, self.trace.tensor(self, float), axis=only + 1, keepdims=int(keepdims))
        else:
            value = graph.op(
                kind, self.trace.tensor(self, like.dtype), np.add(axes, 1), keepdims=int(keepdims)
            )
        return self.trace.array(value, like)

    min = partialmethod(_reduce, "ReduceMin")
    sum = partialmethod(_reduce, "ReduceSum")
    mean = partialmethod(_reduce, "ReduceMean")
    argmax = partialmethod(_reduce, "ArgMax")
    argmin = partialmethod(_reduce, "ArgMin")

    def max(self, axis: int | None = None, keepdims: bool = False, initial: float | None = None) -> Any:
        return self._reduce("ReduceMax", axis, keepdims).clip(initial)

    def clip(self, min: Any = None, max: Any = None) -> Any:
        raised = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)

    def round(self, decimals: int) -> Any:
        return np.rint(self * 10**decimals) / 10**decimals

    def astype(self, dtype: DTypeLike, copy: bool = True, order: str = "K") -> Any:
        return self.trace.array(self.trace.tensor(self, dtype), np.zeros(self.shape, dtype))

    def copy(self) -> Any:
        return self.astype(self.dtype)

    def reshape(self, *shape: int) -> Any:
        return self._view(self.places.reshape(shape))

    def transpose(self, *axes: int) -> Any:
        return self._view(self.places.transpose(axes))

    def take(self, indices: Any, axis: int) -> Any:
        return self._view(self.places.take(indices, axis))

    def repeat(self, count: int, axis: int) -> Any:
        return self._view(self.places.repeat(count, axis))

    def argsort(self, count: int | None = None) -> Any:
        """Where the `count` smallest are, along the last axis."""
        like = np.zeros((*self.shape[:-1], count or self.shape[-1]), np.intp)
        values = self.trace.tensor(-self, self.dtype)
        return self.trace.array(self.trace.graph.top_indices(values, like.shape[-1], axis=self.ndim), like)

    def through_graph(self, name: str, run: Callable[[Any], Any]) -> Any:
        """What a graph of one input and one output makes of these rows. `run` shows the output's shape."""
        graph = self.trace.graph
        rows = graph.op("Reshape", self.trace.tensor(self, self.dtype), [-1, *self.shape[1:]])
        return self.trace.array(graph.inline(self.trace.graph_named(name), rows), run(_blanks(self)), (-1,))


def _blanks(given: Any) -> Any:
    """With zeros for each stand-in, so that NumPy tells the shape and type of a result."""
    if isinstance(given, tuple | list):
        return type(given)(map(_blanks, given))
    return np.zeros(given.shape, given.dtype) if isinstance(given, Traced) else given


def _product(rows: Any, matrix: Any) -> Any:
    if not isinstance(rows, Traced) and matrix.ndim == 3:
        return _product(matrix.transpose(0, 2, 1), rows.T).transpose(0, 2, 1)
    if isinstance(matrix, Traced) or matrix.ndim > 2:
        raise UntraceableError("multiplies by other than a fixed matrix")
    if not (like := _blanks(rows) @ matrix).size:
        return like
    trace = rows.trace
    flat = trace.graph.op("Reshape", trace.tensor(rows, like.dtype), [-1, len(matrix)])
    return trace.array(trace.graph.op("MatMul", flat, matrix.reshape(len(matrix), -1)), like, (-1,))


def _gather(source: Traced, first: NDArray[np.intp], indices: Traced, axis: int) -> Any:
    """`first` has the flat places that would be taken if every index along `axis` were 0."""
    trace, places = source.trace, indices * math.prod(source.shape[axis:][1:]) + first
    wanted, table = trace.tensor(places, np.intp, (places.size,)), source.storage.constant
    if table is None:
        value = trace.graph.op(
            "GatherElements", trace.tensor(source, source.dtype, (source.size,)), wanted, axis=1
        )
    else:  # it may be too large to repeat for each picture
        value = trace.graph.op("Gather", table[source.places.ravel()], wanted)
    return trace.array(value, np.zeros(places.shape, source.dtype), (places.size,))


def _take_along_axis(arr: Any, indices: Any, axis: int) -> Any:
    if not isinstance(indices, Traced):
        return arr.take(np.take_along_axis(np.arange(arr.size).reshape(arr.shape), indices, axis), None)
    source: Any = arr if isinstance(arr, Traced) else np.asarray(arr, like=indices)
    first = np.take_along_axis(np.arange(arr.size).reshape(arr.shape), _blanks(indices), axis)
    return _gather(source, first, indices, axis)


def _reduce_at(ufunc: np.ufunc, array: Any, starts: NDArray[np.intp], axis: int = 0) -> Any:
    """Each run is padded to the longest: for a maximum with its own last element, and for a sum with 0."""
    lasts = np.append(starts[1:], array.shape[axis])[:, None] - 1
    places = starts[:, None] + np.arange((lasts[:, 0] - starts).max() + 1)
    runs = array.take(np.minimum(places, lasts), axis)
    if axis != array.ndim - 1:
        raise UntraceableError("reduces runs along an early axis")
    return runs.max(axis=-1) if ufunc is np.maximum else np.where(places <= lasts, runs, 0).sum(axis=-1)


_FUNCTIONS: dict[object, Callable[..., Any]] = {
    np.clip: Traced.clip,
    np.ptp: lambda array: array.max() - array.min(),
    np.take_along_axis: _take_along_axis,
    np.sort: lambda array: _take_along_axis(array, array.argsort(), -1),
    np.argpartition: lambda array, last: array.argsort(last + 1),  # without the rest, which has no order
    np.copyto: lambda target, source, where: target.__setitem__(..., np.where(where, source, target)),
    np.linalg.norm: lambda array, **options: np.sqrt(np.square(array).sum(**options)),
}
