"""Runs firmware in Unicorn, and counts its instructions, or its cycles by the model in a target's file."""

import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import capstone
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const, riscv_const

from ..system import ROOT

MEMORY_BYTES = 1 << 24
# The stack grows down from here, and a call returns here.
TOP = MEMORY_BYTES - 0x1000
Instruction = tuple[str, str]


@dataclass(frozen=True)
class Model:
    """A target file's `[costs.cycles]`. docs/formats.md explains the keys."""

    taken_branch: int
    lone_access: int
    late_result: int
    instructions: dict[str, int]

    @staticmethod
    def of(target: str) -> "Model":
        text = (ROOT / "targets" / "cpus" / f"{target}.toml").read_text()
        return Model(**{"late_result": 0} | tomllib.loads(text)["costs"]["cycles"])

    def _own(self, name: str, operands: str) -> int:
        if listed := re.search(r"\{(.*)\}", operands):
            return 1 + sum(1 + register.startswith("d") for register in listed[1].split(", "))
        stated = [cycles for prefix, cycles in self.instructions.items() if name.startswith(prefix)]
        moves_two = name.startswith("vmov") and operands.count(",") > 1
        return stated[0] if stated else 1 + (moves_two or bool(re.match(r"v(ld|st)r\S* d", f"{name} {operands}")))

    def cycles(self, block: list[Instruction]) -> Iterator[int]:
        """What each instruction of a straight run of Thumb code takes."""
        late, follows_access = None, False
        for name, operands in block:
            singles = re.findall(r"\bs\d+", operands)
            only_writes_first = not re.match(r"v(st|cmp|mov|n?ml|fn?m)", name)
            waits = late in singles[only_writes_first:]
            is_lone = not follows_access and bool(re.match(r"vldr|vstr|ldr(?!d)", name))
            yield self._own(name, operands) + self.late_result * waits + self.lone_access * is_lone
            follows_access = bool(re.match(r"v?(ld|st)r", name))
            computes = re.match(r"v(add|sub|div|sqrt|cvt|n?mul|n?ml|fn?m)", name)
            late = singles[0] if computes and singles else None


class Board:
    """Firmware for Thumb or RV32, at the addresses that it was linked for."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            self.is_thumb = elf["e_machine"] == "EM_ARM"
            segments = [(part["p_vaddr"], part.data()) for part in elf.iter_segments("PT_LOAD")]
            self.symbols = {entry.name: entry for entry in elf.get_section_by_name(".symtab").iter_symbols()}
        if self.is_thumb:
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
            self.cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
            self.stack_and_link = arm_const.UC_ARM_REG_SP, arm_const.UC_ARM_REG_LR
            decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
        else:
            self.cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            self.stack_and_link = riscv_const.UC_RISCV_REG_SP, riscv_const.UC_RISCV_REG_RA
            decoder = capstone.Cs(capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC)
        self.cpu.mem_map(0, MEMORY_BYTES)
        for address, contents in segments:
            self.cpu.mem_write(address, contents)
        self.decode: Callable[[int, int], list[Instruction]] = cache(
            lambda start, size: [line[2:] for line in decoder.disasm_lite(self.cpu.mem_read(start, size), start)]
        )
        self.trace: list[tuple[int, int]] = []
        self.cpu.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, start, size, __: self.trace.append((start, size)))

    def call(self, function: str) -> None:
        """Runs `void function(void)`, and keeps the blocks that it went through."""
        self.trace.clear()
        for register, value in zip(self.stack_and_link, (TOP, TOP | self.is_thumb), strict=True):
            self.cpu.reg_write(register, value)
        self.cpu.emu_start(self.symbols[function]["st_value"], TOP)

    def instructions(self) -> int:
        return sum(times * len(self.decode(*block)) for block, times in Counter(self.trace).items())

    def cycles(self, model: Model) -> int:
        """Those of the last call, the branch into it included."""
        straight = sum(times * sum(model.cycles(self.decode(*block))) for block, times in Counter(self.trace).items())
        ends = [0, *(start + size for start, size in self.trace)]
        return straight + model.taken_branch * sum(end != start for end, (start, _) in zip(ends, self.trace, strict=False))

    def read(self, symbol: str) -> bytes:
        return bytes(self.cpu.mem_read(self.symbols[symbol]["st_value"], self.symbols[symbol]["st_size"]))
