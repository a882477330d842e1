import os
import subprocess
import sys

import google_crc32c
import llvmlite.binding as llvm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import ir

from pyspark_tfrecords.jit import crc32c as crc


@given(st.binary(max_size=100), st.binary(max_size=100))
def test_crc32c_matches_googles_and_continues_across_buffers(first, second):
    assert crc.crc32c(second, crc.crc32c(first)) == google_crc32c.value(first + second)


def test_a_cpu_without_the_instruction_gets_the_same_checksums():
    script = """
import random, google_crc32c
from pyspark_tfrecords.jit import crc32c as crc
assert crc._add_word is crc._word_by_table
for size in range(200):
    data = random.Random(size).randbytes(size)
    assert crc.crc32c(data) == google_crc32c.value(data)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize(("step", "mnemonic"), [(crc.ARM[0], "crc32cx"), (crc.ARM[1], "crc32cb")])
def test_the_arm_steps_compile_to_its_crc32c_instructions(step, mnemonic):
    module, word = ir.Module(), ir.IntType(64)
    function = ir.Function(module, ir.FunctionType(word, [word, word]), "step")
    builder = ir.IRBuilder(function.append_basic_block())
    builder.ret(crc.instruction(*step)(builder, *function.args))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        target = llvm.Target.from_triple("aarch64-linux-gnu")
    except RuntimeError:
        pytest.skip("this llvmlite has no ARM back end")
    machine = target.create_target_machine(features="+crc")
    assert mnemonic in machine.emit_assembly(llvm.parse_assembly(str(module)))
