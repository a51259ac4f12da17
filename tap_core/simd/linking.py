"""Numba pipelines under which LLVM builds each kernel once, as a whole.

Left alone, Numba optimises and assembles every function together with all that it calls, so a step that lies eight
calls deep is built eight times.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler

_Library: Any = codegen.JITCodeLibrary
_Compiler: Any = compiler.Compiler


class _Part(_Library):  # type: ignore[misc]
    """A function's code as Numba wrote it, kept for the kernels that call it. It never runs by itself."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def __init__(self, builder: Any, name: str) -> None:
        super().__init__(builder, name)
        self.modules: list[Any] = []
        self.callees: list[Any] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(llvm.parse_assembly(str(module)))

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _Whole(_Library):  # type: ignore[misc]
    """A kernel, with every part that it reaches."""

    def __init__(self, builder: Any, name: str) -> None:
        super().__init__(builder, name)
        self.enable_object_caching()
        self.parts: list[_Part] = []

    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, _Part):
            super().add_linking_library(library)
        elif library not in self.parts:
            self.parts.append(library)
            for callee in library.callees:
                self.add_linking_library(callee)

    def finalize(self) -> None:
        if modules := [module for part in self.parts for module in part.modules]:
            joined = modules[0].clone()
            for module in modules[1:]:
                joined.link_in(module, preserve=True)
            defined = [function.name for function in joined.functions if not function.is_declaration]
            self.add_llvm_module(joined)
            for function in map(self.get_function, defined):
                function.linkage = "internal"  # so that LLVM may drop it once it is inlined
        super().finalize()


def _pipeline(library: Any) -> Any:
    class Pipeline(_Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__name__)
            return super().compile_extra(function)

    return Pipeline


PART, WHOLE = _pipeline(_Part), _pipeline(_Whole)
