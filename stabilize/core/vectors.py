"""Several floats at once in LLVM's generic vector instructions, for the loops that Numba leaves to scalar code."""

from typing import Any

from llvmlite import ir
from numba import config
from numba.core.codegen import get_host_cpu_features

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES  # type: ignore[attr-defined]
WIDEST = 16 if "+avx512f" in _FEATURES else 8
"""The floats in a register. Any number works anywhere, but more than these would be slower."""


class Vector:
    """Floats in a function under construction, with arithmetic operators. A single one fills all the lanes."""

    def __init__(self, builder: ir.IRBuilder, value: Any, lanes: int) -> None:
        floats = ir.VectorType(ir.FloatType(), lanes)
        if isinstance(value, float):
            value = ir.Constant(floats, [value] * lanes)
        elif value.type != floats:
            first = builder.insert_element(ir.Constant(floats, None), value, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.Constant(_words(lanes), None))
        self.builder, self.value, self.lanes = builder, value, lanes

    def like(self, value: Any) -> Vector:
        """Return a value as a vector of as many lanes."""
        return value if isinstance(value, Vector) else Vector(self.builder, value, self.lanes)

    def _apply(self, operation: str, other: Vector | float) -> Vector:
        return self.like(getattr(self.builder, operation)(self.value, self.like(other).value, flags=["fast"]))

    def __add__(self, other: Vector | float) -> Vector:
        return self._apply("fadd", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._apply("fsub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._apply("fmul", other)

    def limited(self, comparison: str, bound: Vector | float) -> Vector:
        """Keep the lanes that compare so with `bound`, and put `bound` in the rest."""
        keep = self.builder.fcmp_ordered(comparison, self.value, self.like(bound).value)
        return self.like(self.builder.select(keep, self.value, self.like(bound).value))

    def total(self) -> Any:
        """Return the sum of the lanes, as one float."""
        sums, half = self, self.lanes
        while half := half // 2:
            others = ir.Constant(_words(self.lanes), [lane ^ half for lane in range(self.lanes)])
            sums += self.like(self.builder.shuffle_vector(sums.value, sums.value, others))
        return self.builder.extract_element(sums.value, ir.IntType(32)(0))


class Samples:
    """A contiguous array of floats or of unsigned integers in a function under construction, indexed as if flat."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, array: Any, lanes: int) -> None:
        self._builder, self._data = builder, context.make_array(kind)(context, builder, array).data
        self._vector, self._floats = (
            ir.VectorType(t, lanes) for t in (context.get_data_type(kind.dtype), ir.FloatType())
        )
        self._lanes, self.are_whole = lanes, self._vector != self._floats

    def load(self, *offsets: Any) -> Vector:
        """Return the samples from the sum of the offsets on."""
        builder = self._builder
        value = builder.load(self._pointer(offsets), align=1)
        value = builder.sitofp(builder.zext(value, _words(self._lanes)), self._floats) if self.are_whole else value
        return Vector(builder, value, self._lanes)

    def store(self, vector: Vector, *offsets: Any) -> None:
        """Set the samples from the sum of the offsets on. Whole ones are rounded down, and must be in range."""
        builder, value = self._builder, vector.value
        value = builder.trunc(builder.fptosi(value, _words(self._lanes)), self._vector) if self.are_whole else value
        builder.store(value, self._pointer(offsets), align=1)

    def _pointer(self, offsets: tuple[Any, ...]) -> Any:
        pointer = self._data
        for offset in offsets:
            pointer = self._builder.gep(pointer, [ir.IntType(64)(offset) if isinstance(offset, int) else offset])
        return self._builder.bitcast(pointer, self._vector.as_pointer())


def _words(lanes: int) -> ir.VectorType:
    return ir.VectorType(ir.IntType(32), lanes)
