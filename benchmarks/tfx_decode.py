"""Time isal and tfx-bsl's decoder, in their own environment. Reading and unframing are free."""

import struct
import sys
import time
from pathlib import Path

from isal import isal_zlib
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder
from tfx_bsl.coders.sequence_example_coder import SequenceExamplesToRecordBatchDecoder

record_type, batch, seconds = sys.argv[1], int(sys.argv[2]), 0.0
decoder = ExamplesToRecordBatchDecoder()
if record_type == "SequenceExample":
    decoder = SequenceExamplesToRecordBatchDecoder("sequences")
for file in map(Path, sys.argv[3:]):
    data, records, at = file.read_bytes(), [], 0
    started = time.perf_counter()
    data = isal_zlib.decompress(data, wbits=31) if file.suffix == ".gz" else data
    seconds += time.perf_counter() - started
    while at < len(data):
        (size,) = struct.unpack_from("<Q", data, at)
        records.append(data[at + 12 : at + 12 + size])
        at += size + 16
    started = time.perf_counter()
    for start in range(0, len(records), batch):
        decoder.DecodeBatch(records[start : start + batch])
    seconds += time.perf_counter() - started
print(seconds)
