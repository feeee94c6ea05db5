"""Making native code for a program, for this CPU and in this process, with llvmlite."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from pimfast._errors import PimfastError
from pimfast._graph.graph import OPENERS
from pimfast._graph.program import Program

# Most commands never compile, and so the writers of IR load on first use.
if TYPE_CHECKING:
    from pimfast._evaluate.program_ir import TableSet

# It is held across a fork, so that a child never inherits LLVM in the middle of its work.
_COMPILING = threading.RLock()
os.register_at_fork(
    before=_COMPILING.acquire, after_in_parent=_COMPILING.release, after_in_child=_COMPILING.release
)


class CompilerUnavailable(PimfastError):
    """LLVM is missing, or the system forbids code that is made while a program runs."""


class NativeProgram:
    """Compiles a program's entries, and keeps their code alive."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._engines: list[object] = []

    @property
    def expected_s(self) -> float:
        """Roughly how long compiling one entry takes."""
        size = len(self._program.instructions) / 100
        return 0.03 + 0.03 * size + 0.001 * size**2

    def row_entry(self) -> int:
        """Return the address of the entry for one row."""
        with _COMPILING:
            from pimfast._evaluate.entries_ir import row_module

            return self._address_of(row_module(self._program, self._tables))

    def block_entry(self, kinds: Sequence[tuple[str, int]]) -> tuple[int, int]:
        """Return the address of the entry for such columns, or else 0, and its least rows."""
        with _COMPILING, suppress(CompilerUnavailable):
            from pimfast._evaluate.entries_ir import ColumnKind, block_module

            columns, n_lanes = [ColumnKind(*kind) for kind in kinds], self._n_lanes(kinds)
            module = block_module(self._program, self._tables, columns, n_lanes)
            return self._address_of(module), n_lanes
        return 0, 0

    @cached_property
    def _tables(self) -> "TableSet":
        from pimfast._evaluate.program_ir import TableSet

        return TableSet(self._program)

    def _n_lanes(self, kinds: Sequence[tuple[str, int]]) -> int:
        """Fill two registers with each value, so that the CPU has work while one waits."""
        opcodes, features = {opcode for opcode, _ in self._program.instructions}, processor()[1]
        if "timeline" in opcodes:
            return 1
        # Reading many 64-bit integers would take most of AVX2's 16 registers.
        n_wide = sum(type_name == "int64" for type_name, _ in kinds)
        if "+avx512f" not in features:
            return 8 if "+avx" in features and n_wide <= 4 else 4
        # With little work for each of them, memory sets the pace, and short steps keep it busier.
        is_light = len(self._program.instructions) <= 6 * n_wide and opcodes.isdisjoint(OPENERS)
        return 4 if n_wide > 4 and is_light else 16

    def _address_of(self, text: str) -> int:
        llvm, (name, features) = _llvm(), processor()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(name, features, opt=2, jit=True)
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        # The IR is vector code already. It only needs its variables in registers, and tidying.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        self._engines.append(engine := llvm.create_mcjit_compiler(module, machine))
        engine.finalize_object()
        return int(engine.get_function_address("run"))


@cache
def processor() -> tuple[str, str]:
    """Return the name and the features of the CPU to compile for."""
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


@cache
def _llvm() -> Any:
    try:
        from llvmlite import binding

        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.check_jit_execution()
    except (ImportError, OSError, RuntimeError) as error:
        raise CompilerUnavailable(f"native code cannot be made here ({error})") from error
    return binding
