"""Reads each block's mean (its DC coefficient) from a baseline scan, and steps over the other 63.

libjpeg decodes them one by one even when it needs none, which is nearly all of its time at 1/8 size. Here one
look-up passes several. A table's entry holds a count of bits, and above it a count of coefficients (AC) or of
the bits of the value that follows (DC). The format is in ITU-T T.81, annex F.
"""

from functools import lru_cache

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from zsl_runtime.core.kernels import compiled

Bytes = NDArray[np.uint8]
Table = NDArray[np.uint16]

_CODE_BITS = 16
_RUN_BITS = 12  # so that the tables of runs stay in the first-level cache
_SHIFT, _BITS = 5, 31  # of an entry's two fields
_INVALID, _END_OF_BLOCK = 100, 256  # as counts of coefficients
_MARGIN_BYTES = 512  # more than one block can read, whatever the data

# For a scan of means alone: each block ends at once, with no bit read.
NO_AC = np.full((1 << _CODE_BITS) + (1 << _RUN_BITS), _END_OF_BLOCK << _SHIFT, np.uint16)


@lru_cache(maxsize=16)
def tables_of(definition: bytes, is_ac: bool) -> Table:
    """From 16 counts of codes and their symbols: an entry for each next 16 bits, then the runs' entries."""
    lengths = np.repeat(np.arange(1, _CODE_BITS + 1), list(definition[:_CODE_BITS]))
    symbols = np.frombuffer(definition, np.uint8, len(lengths), _CODE_BITS).astype(np.int64)
    zeros, value_bits = symbols >> 4, symbols & 15
    if is_ac:
        passed = np.where((value_bits > 0) | (zeros == 15), zeros + 1, _END_OF_BLOCK)
        entries = lengths + value_bits | passed << _SHIFT
    else:
        entries = lengths | np.where(zeros, _INVALID, value_bits) << _SHIFT
    spans = 1 << _CODE_BITS - lengths
    if spans.sum() > 1 << _CODE_BITS:
        raise ValueError("too many codes")
    table = np.full((1 << _CODE_BITS) + (1 << _RUN_BITS), _INVALID << _SHIFT, np.uint16)
    table[: spans.sum()] = np.repeat(entries.astype(np.uint16), spans)
    if is_ac:
        _add_runs(table, np.repeat(lengths, spans >> _CODE_BITS - _RUN_BITS))
    return table


@compiled
def _add_runs(table: Table, code_lengths: NDArray[np.int64]) -> None:
    """For each 12 bits, the sum of the entries of all the codes that lie wholly within them."""
    for start in range(len(code_lengths)):
        run = 0
        while run >> _SHIFT < 64:
            rest = start << (run & _BITS) & (1 << _RUN_BITS) - 1
            if rest >= len(code_lengths) or (run & _BITS) + code_lengths[rest] > _RUN_BITS:
                break
            run += table[rest << _CODE_BITS - _RUN_BITS]
        table[(1 << _CODE_BITS) + start] = run


def read_means(scan: Bytes, tables: Table, blocks: NDArray[np.int64], units: int, restart: int) -> Bytes:
    """(units, blocks of a unit). Raises `ValueError` unless the scan holds exactly that, and ends the image.

    A row of `blocks` is a component, below 4, the rows of its DC and AC `tables`, and its DC step.
    """
    data = np.zeros(len(scan) + _MARGIN_BYTES, np.uint8)
    means = np.empty((units, len(blocks)), np.uint8)
    if not _read(data, _unstuff(scan, data), tables, blocks, restart or units, means):
        raise ValueError("an irregular scan")
    return means


@compiled
def _unstuff(scan: Bytes, data: Bytes) -> int:
    """Copies without the zero after each 0xFF. Gives the length, or -1 if no end-of-image marker follows."""
    read, written, last = uint64(0), uint64(0), uint64(max(len(scan) - 1, 0))
    while read < last:
        byte = data[written] = scan[read]
        read += uint64(1)
        if byte == 0xFF:
            if scan[read] == 0:
                read += uint64(1)
            elif scan[read] & 0xF8 != 0xD0:  # restart markers stay
                return int(written) if scan[read] == 0xD9 else -1
        written += uint64(1)
    return -1


@compiled
def _refill(data: Bytes, place: uint64, bits: uint64, held: uint64) -> tuple[uint64, uint64, uint64]:
    """To 56 bits or more, at the top of `bits`, with no branch. The loop compiles to one load."""
    word = uint64(0)
    for offset in range(8):
        word |= uint64(data[place + uint64(offset)]) << uint64(56 - 8 * offset)
    return place + (uint64(63) - held >> uint64(3)), bits | word >> held, held | uint64(56)


@compiled
def _read(
    data: Bytes, length: int, tables: Table, blocks: NDArray[np.int64], restart: int, means: Bytes
) -> bool:
    """Indices are unsigned, since numba tests each signed one for counting from the end."""
    end = 0
    for first in range(0, len(means), restart):
        if first:
            if end + 2 > length or data[end] != 0xFF or data[end + 1] != 0xD0 + (first // restart - 1) % 8:
                return False
            end += 2
        place, bits, held = uint64(end), uint64(0), uint64(0)
        latest = np.zeros(4, np.int64)
        for unit in range(first, min(first + restart, len(means))):
            for block in range(len(blocks)):
                component = uint64(blocks[block, 0])
                dc = uint64(blocks[block, 1])
                ac = uint64(blocks[block, 2])
                if np.int64(place) > length + 8:
                    return False
                place, bits, held = _refill(data, place, bits, held)
                entry = tables[dc, bits >> uint64(64 - _CODE_BITS)]
                used, size = uint64(entry & _BITS), uint64(entry >> _SHIFT)
                if size == _INVALID:
                    return False
                change = np.int64(bits << used >> uint64(1) >> uint64(63) - size)
                full = 1 << np.int64(size)
                latest[component] += change if 2 * change >= full else change - full + 1
                means[unit, block] = min(max((latest[component] * blocks[block, 3] + 4 >> 3) + 128, 0), 255)
                bits, held = bits << used + size, held - used - size

                passed, runs = 1, tables[ac, 1 << _CODE_BITS :]
                while passed < 64:
                    entry = runs[bits >> uint64(64 - _RUN_BITS)]  # need not wait for the refill
                    place, bits, held = _refill(data, place, bits, held)
                    # A full block has no end code, so a run must not reach its last coefficient.
                    if passed + (entry >> _SHIFT & _END_OF_BLOCK - 1) >= 64:
                        entry = tables[ac, bits >> uint64(64 - _CODE_BITS)]
                    used = uint64(entry & _BITS)
                    bits, held, passed = bits << used, held - used, passed + (entry >> _SHIFT)
                if 64 < passed < _END_OF_BLOCK:
                    return False
        end = int(np.int64(place - (held >> uint64(3))))
    return end == length
