"""Time tfx-bsl's decoder on records that are already in memory. Runs in its own environment."""

import struct
import sys
import time
from pathlib import Path

from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

data, records, at = Path(sys.argv[1]).read_bytes(), [], 0
while at < len(data):
    (size,) = struct.unpack_from("<Q", data, at)
    records.append(data[at + 12 : at + 12 + size])
    at += size + 16
decoder, runs = ExamplesToRecordBatchDecoder(), []
for _ in range(2):
    started = time.perf_counter()
    for start in range(0, len(records), 4096):
        decoder.DecodeBatch(records[start : start + 4096])
    runs.append(time.perf_counter() - started)
print(runs[-1])
