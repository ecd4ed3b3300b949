"""Compiled kernels on disk. At worst a kernel is compiled again: no state of the cache can fail or change a run.

Numba's own cache raises where it cannot write or finds a damaged file, and watches only the file that a kernel is in,
though the kernel holds code and constants from others.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature
from numba.misc.appdirs import user_cache_dir

from stabilize.core.files import whole_file
from stabilize.errors import OutputError

SEAL_BYTES = 32
IMPORT = re.compile(r"^(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))", re.MULTILINE)


class KernelCache(NullCache):
    """One file for each set of argument types, sealed with a hash of its contents and of what it was compiled from."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        # Taken at import, since the files may change while the program runs.
        sources = sorted(_sources(function.__module__).items())
        self._origin = repr((sources, function.__code__.co_firstlineno, numba.__version__, np.__version__)).encode()

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that compiled code needs; `context.refresh` would load the whole compiler
        for path in self._places(signature, context.codegen()):
            with suppress(OSError):
                sealed = path.read_bytes()
                if sealed[:SEAL_BYTES] == self._seal(sealed[SEAL_BYTES:]):
                    return CompileResult._rebuild(context, *pickle.loads(sealed[SEAL_BYTES:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        data = dumps(compiled._reduce())
        for path in self._places(signature, compiled.codegen):
            with suppress(OutputError):
                with whole_file(path, overwrite=True) as temporary:
                    temporary.write_bytes(self._seal(data) + data)
                return

    def _seal(self, data: bytes) -> bytes:
        return hashlib.sha256(self._origin + data).digest()

    def _places(self, signature: Any, codegen: Any) -> Iterator[Path]:
        """Yield where the kernel may be kept: under NUMBA_CACHE_DIR, beside its source, or in the user's cache."""
        function = self._function
        types = [str(kind) for kind in normalize_signature(signature)[0]]
        captured = dumps([cell.cell_contents for cell in function.__closure__ or ()])
        variant = _short_hash((function.__qualname__, types, captured, codegen.magic_tuple(), sys.version))
        source = Path(function.__code__.co_filename)
        name = f"{source.stem}.{function.__name__.strip('<>')}.{variant}.kernel"
        install = _short_hash(str(source.parent))
        if numba.config.CACHE_DIR:
            yield Path(numba.config.CACHE_DIR, install, name)
        yield source.parent / "__pycache__" / name
        if (personal := Path(user_cache_dir("stabilize", appauthor=False))).is_absolute():  # It is not, with no home.
            yield personal / "kernels" / install / name


def _short_hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _sources(module: str) -> dict[str, str]:
    """Return a hash of the module's source, and of each one in its package that it imports, directly or not."""
    hashes: dict[str, str] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in hashes and (file := getattr(sys.modules.get(name), "__file__", None)):
            hashes[name], imports = _scanned(Path(file).read_bytes())
            waiting += (other for other in imports if other.partition(".")[0] == module.partition(".")[0])
    return hashes


@cache
def _scanned(source: bytes) -> tuple[str, list[str]]:
    """Return a hash of a source, and all that its top-level imports name. Parsing it would slow every start."""
    names = []
    for parent, members, plain in IMPORT.findall(source.decode(errors="replace")):
        names += [plain or parent, *(f"{parent}.{member}" for member in re.findall(r"\w+", members))]
    return hashlib.sha256(source).hexdigest(), names
