#!/usr/bin/env bash
# Run a node of a standalone Spark cluster in the foreground. The tests and docker/ both use this.
#   spark-node.sh master HOST PORT
#   spark-node.sh worker HOST MASTER_URL WORK_FOLDER
set -euo pipefail

case "$1" in
  master) exec spark-class org.apache.spark.deploy.master.Master --host "$2" --port "$3" --webui-port 0 ;;
  worker) exec spark-class org.apache.spark.deploy.worker.Worker --host "$2" --webui-port 0 \
    --cores 1 --memory 2g --work-dir "$4" "$3" ;;
  *) echo "usage: $0 master HOST PORT | worker HOST MASTER_URL WORK_FOLDER" >&2 && exit 2 ;;
esac
