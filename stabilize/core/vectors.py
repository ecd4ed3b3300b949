"""Eight floats at once in LLVM's generic vector instructions, for the loops that Numba leaves to scalar code."""

from typing import Any

from llvmlite import ir

LANES = 8
FLOATS = ir.VectorType(ir.FloatType(), LANES)
WORDS = ir.VectorType(ir.IntType(32), LANES)


class Vector:
    """Eight floats in a function under construction, with arithmetic operators."""

    def __init__(self, builder: ir.IRBuilder, value: Any) -> None:
        if isinstance(value, float):
            value = ir.Constant(FLOATS, [value] * LANES)
        elif value.type != FLOATS:
            first = builder.insert_element(ir.Constant(FLOATS, None), value, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.Constant(WORDS, None))
        self.builder, self.value = builder, value

    def _apply(self, operation: str, other: "Vector | float") -> "Vector":
        right = other if isinstance(other, Vector) else Vector(self.builder, other)
        return Vector(self.builder, getattr(self.builder, operation)(self.value, right.value, flags=["fast"]))

    def __add__(self, other: "Vector | float") -> "Vector":
        return self._apply("fadd", other)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return self._apply("fsub", other)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return self._apply("fmul", other)

    def limited(self, comparison: str, bound: "Vector") -> "Vector":
        """Keep the lanes that compare so with `bound`, and put `bound` in the rest."""
        keep = self.builder.fcmp_ordered(comparison, self.value, bound.value)
        return Vector(self.builder, self.builder.select(keep, self.value, bound.value))

    def total(self) -> Any:
        """Return the sum of the lanes, as one float."""
        sums = self
        for half in (4, 2, 1):
            others = ir.Constant(WORDS, [lane ^ half for lane in range(LANES)])
            sums += Vector(self.builder, self.builder.shuffle_vector(sums.value, sums.value, others))
        return self.builder.extract_element(sums.value, ir.IntType(32)(0))


class Samples:
    """A contiguous array of floats or of unsigned integers in a function under construction, indexed as if flat."""

    def __init__(self, context: Any, builder: ir.IRBuilder, kind: Any, array: Any) -> None:
        self._builder, self._data = builder, context.make_array(kind)(context, builder, array).data
        self._vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
        self.are_whole = self._vector != FLOATS

    def load(self, *offsets: Any) -> Vector:
        """Return the samples from the sum of the offsets on."""
        builder = self._builder
        loaded = builder.load(self._pointer(offsets), align=1)
        return Vector(builder, builder.sitofp(builder.zext(loaded, WORDS), FLOATS) if self.are_whole else loaded)

    def store(self, vector: Vector, *offsets: Any) -> None:
        """Set the samples from the sum of the offsets on. Whole ones are rounded down, and must be in range."""
        builder = self._builder
        value = builder.trunc(builder.fptosi(vector.value, WORDS), self._vector) if self.are_whole else vector.value
        builder.store(value, self._pointer(offsets), align=1)

    def _pointer(self, offsets: tuple[Any, ...]) -> Any:
        pointer = self._data
        for offset in offsets:
            pointer = self._builder.gep(pointer, [ir.IntType(64)(offset) if isinstance(offset, int) else offset])
        return self._builder.bitcast(pointer, self._vector.as_pointer())
