"""CRC32C: by the CPU's own instruction on x86-64 and ARM, else eight bytes a step from tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from pyspark_tfrecords.jit.intrinsics import I64, binary, load8, load64
from pyspark_tfrecords.jit.kernels import Bytes, helper, kernel

_POLYNOMIAL = 0x82F63B78
_ALL_ONES = 0xFFFFFFFF
_MASK_DELTA = 0xA282EAD8


def _tables() -> Any:
    """`tables[k, byte]` is the CRC of that byte followed by k zero bytes."""
    crc = np.arange(256, dtype=np.uint32)
    tables = []
    for _ in range(8):
        for _ in range(8):
            crc = (crc >> 1) ^ ((crc & 1) * np.uint32(_POLYNOMIAL))
        tables.append(crc)
    return np.stack(tables)


_TABLES = _tables()


@helper
def _word_by_table(crc: int, word: int) -> int:
    word ^= crc
    crc = 0
    for byte in range(8):
        crc ^= _TABLES[7 - byte, (word >> (8 * byte)) & 0xFF]
    return crc


@helper
def _byte_by_table(crc: int, byte: int) -> int:
    return (crc >> 8) ^ int(_TABLES[0, (crc ^ byte) & 0xFF])


def instruction(name: str, crc_bits: int, data_bits: int) -> Callable[[Any, Any, Any], Any]:
    def emit(builder: Any, crc: Any, data: Any) -> Any:
        crc_type, data_type = ir.IntType(crc_bits), ir.IntType(data_bits)
        signature = ir.FunctionType(crc_type, [crc_type, data_type])
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        arguments = [builder.trunc(crc, crc_type), builder.trunc(data, data_type)]
        return builder.zext(builder.call(function, arguments), I64)

    return emit


X86 = (("llvm.x86.sse42.crc32.64.64", 64, 64), ("llvm.x86.sse42.crc32.32.8", 32, 8))
ARM = (("llvm.aarch64.crc32cx", 32, 64), ("llvm.aarch64.crc32cb", 32, 32))


def _steps() -> list[Callable[[int, int], int]]:
    triple, cpu, listed = cpu_target.target_context.codegen().magic_tuple()
    features = listed.split(",")
    if triple.startswith("x86_64") and "+sse4.2" in features:
        return [binary(instruction(*step)) for step in X86]
    if triple.startswith(("aarch64", "arm64")) and ("+crc" in features or cpu.startswith("apple")):
        return [binary(instruction(*step)) for step in ARM]
    return [_word_by_table, _byte_by_table]


_add_word, _add_byte = _steps()


@helper
def _extend(crc: int, data: Bytes, at: int, end: int) -> int:
    crc ^= _ALL_ONES
    while at + 8 <= end:
        crc = _add_word(crc, load64(data, at))
        at += 8
    while at < end:
        crc = _add_byte(crc, load8(data, at))
        at += 1
    return crc ^ _ALL_ONES


@helper
def masked_crc(data: Bytes, start: int, end: int) -> int:
    """The checksum as TFRecord stores it: rotated and offset."""
    crc = _extend(0, data, start, end)
    return (((crc >> 15) | (crc << 17)) + _MASK_DELTA) & _ALL_ONES


@kernel
def _extend_all(crc: int, data: Bytes) -> int:
    return _extend(crc, data, 0, len(data))


def crc32c(data: Any, crc: int = 0) -> int:
    """The CRC32C of a buffer, continuing from `crc`."""
    return _extend_all(crc, np.frombuffer(data, np.uint8))
