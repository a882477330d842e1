PYTHON ?= python3
SPARK ?= 4
VENV := $(if $(filter 4,$(SPARK)),.venv,.venv-spark$(SPARK))
JAVA := $(CURDIR)/.venv-java

export AWS_EC2_METADATA_DISABLED := true
export NO_GCE_CHECK := true
# Expanded late, because `java` may install it during this run of make.
RUN = env $(if $(wildcard $(JAVA)/lib/jvm),JAVA_HOME="$(JAVA)/lib/jvm") PATH="$(CURDIR)/$(VENV)/bin:$$PATH"

.PHONY: help setup java demo test lint bench jars lock

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

setup: $(VENV)/.installed java ## Create .venv with the pinned versions

$(VENV)/.installed: pyproject.toml requirements/spark$(SPARK).txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --no-deps -r requirements/spark$(SPARK).txt -e .
	touch $@

java:
	@scripts/find-java.sh "$(JAVA)"

demo: setup ## Export a generated label/index/value table to out/demo, and verify it
	$(RUN) python examples/make_clicks.py out/clicks.parquet
	$(RUN) tfrecords export out/clicks.parquet out/demo --select label,index,value --mode overwrite
	$(RUN) tfrecords verify out/demo

test: setup ## Run the tests (SPARK=3.5 for that Spark)
	$(RUN) pytest $(ARGS)

lint: $(VENV)/.installed ## Run ruff, strict mypy and import-linter
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

jars: setup ## Fetch the JVM connectors into jars/
	$(RUN) python jars/fetch.py

bench: jars .venv-tfx/.installed ## Time us beside the connector jars (ARGS=--help lists the parts)
	$(RUN) python -m benchmarks $(ARGS)

# tfx-bsl, a peer in the benchmarks, pins versions that ours cannot share.
.venv-tfx/.installed:
	$(PYTHON) -m venv .venv-tfx
	.venv-tfx/bin/python -m pip install --quiet tfx-bsl==1.21.0
	touch $@

lock: ## Pin today's versions in requirements/ (needs uv)
	for spark in 4 3.5; do echo "pyspark==$$spark.*" | uv pip compile --quiet --universal --upgrade \
	  --python-version 3.11 --no-header --no-annotate --group dev pyproject.toml - \
	  --output-file requirements/spark$$spark.txt; done
