"""Run by a test, so that it sees an abort: reads Parquet files with a bit flipped in the footer.

Arguments: the file, and how many mutants to make. Prints a line for each.
"""

import random
import sys
from pathlib import Path

import pyarrow as pa

from pyspark_tfrecords.errors import DataError
from pyspark_tfrecords.inputs.parquet.reader import parquet_source
from pyspark_tfrecords.inputs.selection import Selection
from pyspark_tfrecords.storage.filesystem import locate
from pyspark_tfrecords.writing.rejects import Rejects


def read(path):
    if (source := parquet_source([locate(path)], Selection())) is None:
        return None
    batches = [batch for part in source.parts_for(1) for batch in part(Rejects(0))]
    return pa.Table.from_batches(batches)


def outcome(path, original):
    try:
        table = read(path)
    except DataError as error:
        return "refused" if path.name in str(error) else "unnamed"
    if table is None:
        return "spark"
    # Only its annotation, which is stated once, tells a string from bytes or a list from a struct.
    alike = [field.name for field in original.schema if _kind(table, field.name) == field.type.id]
    same = table.select(alike).to_pydict() == original.select(alike).to_pydict()
    return "same" if same and table.column_names == original.column_names else "wrong"


def _kind(table, name):
    return name in table.column_names and table[name].type.id


def main(path, count):
    data, original, mutant = path.read_bytes(), read(path), path.with_name("mutant.parquet")
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    bits = range(8 * footer, 8 * len(data))
    for bit in random.Random(0).sample(bits, min(count, len(bits))):
        changed = bytearray(data)
        changed[bit // 8] ^= 1 << bit % 8
        mutant.write_bytes(changed)
        print(bit, end=" ", flush=True)
        print(outcome(mutant, original))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
