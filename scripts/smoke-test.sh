#!/usr/bin/env bash
# Export a generated table through spark-submit with both engines, and check that they agree.
#   smoke-test.sh MASTER_URL SHARED_FOLDER [NATIVE_OUTPUT]
set -euo pipefail
cd "$(dirname "$0")/.."

scala=$(python -c 'import pyspark; print("2.12" if pyspark.__version__ < "4" else "2.13")')
native=${3:-$2/native}
submit() {
  spark-submit --master "$master" --jars "jars/spark-tensorflow-connector_$scala-1.15.0.jar" \
    jobs/export.py "$@" --select label,index,value --mode overwrite
}
master=$1
python examples/make_clicks.py "$2/clicks.parquet"
submit "$2/clicks.parquet" "$native" --num-shards 4
submit "$2/clicks.parquet" "$2/jar" --engine jar
tfrecords diff --exact "$native" "$2/jar"
