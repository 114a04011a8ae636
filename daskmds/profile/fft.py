"""A float32 Fourier transform of the product of two spectra, several times as fast as SciPy's.

Numbers come in *points*: LANES real parts, then LANES imaginary parts. A first step transforms across LANES points
and transposes them. That leaves one short transform in each lane, so the later steps need no shuffle.
"""

import cmath
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from daskmds.jit import inner
from daskmds.profile import vectors as v
from daskmds.profile.vectors import LANES, Reals

POINT = 2 * LANES  # floats
SHORTEST = 16 * LANES
_RADIX = 8
_IN_CACHE = 128  # points that pass through all their last steps together


class Tables(NamedTuple):
    """For one size. Numbers k * LANES and on enter at `entry[k]`, and their transforms leave at `exit[k]`."""

    entry: NDArray[np.uint32]
    exit: NDArray[np.uint32]
    first_factors: Reals
    factors: Reals  # for a step that leaves transforms of h points, from 2 * _RADIX * h on
    ones: Reals


@lru_cache(maxsize=8)
def tables(size: int) -> Tables:
    """`size` is a power of two from SHORTEST up."""
    points = size // LANES
    entry = np.arange(points, dtype=np.uint32).reshape(-1, LANES).T.ravel()
    inputs = np.arange(points).reshape(-1, 1, 1, LANES) * np.arange(LANES)[:, None, None] * (2 * np.pi / size)
    first_factors, ones = v.aligned(2, 2 * size, np.float32)
    first_factors[:] = np.concatenate([np.cos(inputs), np.sin(inputs)], axis=2).ravel()
    ones.reshape(-1, POINT)[:, :LANES] = 1
    factors, shape = np.zeros((2 * points // _RADIX, _RADIX), np.complex64), [points]
    while shape[-1] > 2 * _RADIX:
        h = shape.pop() // _RADIX
        factors[h : 2 * h] = np.exp(2j * np.pi / (_RADIX * h) * np.outer(np.arange(h), np.arange(_RADIX)))
        shape += [_RADIX, h]
    exit = np.arange(points, dtype=np.uint32).reshape(shape).T.ravel()
    return Tables(POINT * entry, POINT * exit, first_factors, factors.view(np.float32).ravel(), ones)


class _Complex(NamedTuple):
    """Generates the arithmetic of one point."""

    builder: Any
    real: Any
    imaginary: Any

    def apply(self, operation: str, other: "_Complex") -> "_Complex":
        emit = getattr(self.builder, operation)
        return _Complex(self.builder, emit(self.real, other.real), emit(self.imaginary, other.imaginary))

    def times(self, other: "_Complex") -> "_Complex":
        builder, a, b = self
        real = v.emit_fma(builder, builder.fneg(b), other.imaginary, builder.fmul(a, other.real))
        return _Complex(builder, real, v.emit_fma(builder, b, other.real, builder.fmul(a, other.imaginary)))

    def turned(self, turns: float) -> "_Complex":
        if turns == 0:
            return self
        if turns == 0.25:
            return _Complex(self.builder, self.builder.fneg(self.imaginary), self.real)
        factor = cmath.exp(2j * cmath.pi * turns)
        return self.times(_Complex(self.builder, self.real.type(factor.real), self.real.type(factor.imag)))


def _dft(points: list[_Complex]) -> list[_Complex]:
    if len(points) == 1:
        return points
    evens, odds = _dft(points[::2]), [point.turned(k / len(points)) for k, point in enumerate(_dft(points[1::2]))]
    return [even.apply(sign, odd) for sign in ("fadd", "fsub") for even, odd in zip(evens, odds, strict=True)]


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    half, mask = LANES // 2, ir.VectorType(ir.IntType(32), LANES)
    halves = [mask([start + k // 2 + k % 2 * LANES for k in range(LANES)]) for start in (0, half)]
    for _ in range(LANES.bit_length() - 1):
        rows = [builder.shuffle_vector(rows[k], rows[k + half], order) for k in range(half) for order in halves]
    return rows


class _Memory(NamedTuple):
    """Generates loads and stores in an array, from an index on."""

    context: Any
    builder: Any
    kind: Any
    array: Any
    index: Any

    def skip(self, floats: Any, times: int) -> "_Memory":
        return self._replace(index=self.builder.add(self.index, self.builder.mul(floats, floats.type(times))))

    def point(self, k: int = 0) -> _Complex:
        parts = (v.emit_load(self.builder, v.address(*self, k * POINT + part)) for part in (0, LANES))
        return _Complex(self.builder, *parts)

    def number(self, k: int) -> _Complex:
        parts = (v.emit_broadcast(self.builder, v.address(*self, 2 * k + part)) for part in (0, 1))
        return _Complex(self.builder, *parts)

    def store(self, point: _Complex, k: int = 0) -> None:
        v.emit_store(self.builder, v.address(*self, k * POINT), point.real)
        v.emit_store(self.builder, v.address(*self, k * POINT + LANES), point.imaginary)


@intrinsic
def _first_step(_: Any, out: Any, one: Any, other: Any, factors: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        z, a, b, w = (_Memory(context, builder, signature.args[k], args[k], args[4]) for k in range(4))
        points = _dft([a.point(k).times(b.point(k)) for k in range(LANES)])
        points = [point.times(w.point(k)) if k else point for k, point in enumerate(points)]
        parts = (_transposed(builder, [point[part] for point in points]) for part in (1, 2))
        for k, (real, imaginary) in enumerate(zip(*parts, strict=True)):
            z.store(_Complex(builder, real, imaginary), k)

    return types.void(out, one, other, factors, types.intp), build


@intrinsic
def _middle_step(_: Any, out: Any, at: Any, apart: Any, factors: Any, factors_at: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        z, w = _Memory(context, builder, out, *args[:2]), _Memory(context, builder, factors, *args[3:])
        places = [z.skip(args[2], k) for k in range(_RADIX)]
        for k, point in enumerate(_dft([place.point() for place in places])):
            places[k].store(point.times(w.number(k)) if k else point)

    return types.void(out, types.intp, types.intp, factors, types.intp), build


def _last_step(count: int) -> Any:
    def typer(_: Any, out: Any, at: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            z = _Memory(context, builder, out, *args)
            for k, point in enumerate(_dft([z.point(k) for k in range(count)])):
                z.store(point, k)

        return types.void(out, types.intp), build

    return intrinsic(typer)


_last_4, _last_8, _last_16 = map(_last_step, (4, 8, 16))


@inner
def transform(one: Reals, other: Reals, out: Reals, table: Tables) -> None:
    """out[t] = Σ one[k] other[k] exp(2πi kt / size)"""
    points = len(table.entry)
    for at in range(0, points * POINT, LANES * POINT):
        _first_step(out, one, other, table.first_factors, at)
    together = min(points, _IN_CACHE)
    for start in range(0, points, together):
        length = points
        while length > 2 * _RADIX:
            h = length // _RADIX
            if start & (length - 1) == 0:
                for base in range(start, start + together, length):
                    for k in range(h):
                        _middle_step(out, (base + k) * POINT, h * POINT, table.factors, 2 * _RADIX * (h + k))
            length = h
        for at in range(start * POINT, (start + together) * POINT, length * POINT):
            if length == 4:
                _last_4(out, at)
            elif length == 8:
                _last_8(out, at)
            else:
                _last_16(out, at)


@inner
def spectra(samples: Reals, starts: NDArray[np.int64], length: int, out: Reals, scratch: Reals, table: Tables) -> None:
    """Transform `length` samples, and then zeros, into the order in which `transform` takes them.

    Each row of `starts` has the start of the real parts, and perhaps that of the imaginary ones.
    """
    size = len(table.entry) * LANES
    for row in range(len(starts)):
        spectrum = out[row]
        for i in range(len(scratch)):
            scratch[i] = 0.0
        for part in range(starts.shape[1]):
            given, padded = samples[starts[row, part] :], scratch[part * size :]
            for i in range(length):
                padded[i] = given[i]
        for k in range(len(table.entry)):
            v.store(spectrum, table.entry[k], v.load(scratch, k * LANES))
            v.store(spectrum, table.entry[k] + LANES, v.load(scratch, size + k * LANES))
        transform(spectrum, table.ones, scratch, table)
        for k in range(len(table.entry)):
            v.store(spectrum, table.entry[k], v.load(scratch, table.exit[k]))
            v.store(spectrum, table.entry[k] + LANES, v.load(scratch, table.exit[k] + LANES))
