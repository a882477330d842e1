PYTHON ?= python3
SPARK ?= 4
VENV := $(if $(filter 4,$(SPARK)),.venv,.venv-spark$(SPARK))
JAVA := $(CURDIR)/.venv-java
CONDA ?= micromamba create --yes --quiet --override-channels --channel conda-forge
COMPILE := uv pip compile --quiet --upgrade --python-version 3.11 --no-header --no-annotate
SERVERS := .venv-minio/bin/minio .venv-azurite/node_modules/.bin/azurite-blob .venv-gcs/fake-gcs-server
ARCHIVE := dist/test/executor.tar.gz
# Iceberg has no build for the pinned Spark 4, and Spark 3.5 has another AWS SDK.
STACKS_4 := tests/system/test_yarn.py tests/system/test_tables.py tests/system/test_hadoop_aws.py
STACKS_3.5 := tests/system/test_tables.py tests/system/test_hadoop_aws.py -k "iceberg or hadoop_aws"

export AWS_EC2_METADATA_DISABLED := true
export NO_GCE_CHECK := true
# Without bytecode, each of the many processes that tests and benchmarks start compiles its imports.
unexport PYTHONDONTWRITEBYTECODE
# Expanded late, because `java` may install it during this run of make.
RUN = env $(if $(wildcard $(JAVA)/lib/jvm),JAVA_HOME="$(JAVA)/lib/jvm") PATH="$(CURDIR)/$(VENV)/bin:$$PATH"

.PHONY: help setup java demo test test-slow test-downloads test-stores test-cluster test-stacks test-torch test-lowest test-legacy docker-test dist lint bench jars stack-jars all-stack-jars lock lock-lowest

help: ## Show this list
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

setup: $(VENV)/.installed java ## Create .venv with the pinned versions

.venv/.installed: requirements/spark4.txt
.venv-spark3.5/.installed: requirements/spark3.5.txt
.venv-lowest/.installed: requirements/lowest.txt
.venv-spark3.5/.installed .venv-lowest/.installed: PIP_FLAGS := --no-compile
.venv/.installed .venv-spark3.5/.installed .venv-lowest/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-deps $(PIP_FLAGS) -r $(filter %.txt,$^) -e .
	touch $@

java:
	@scripts/find-java.sh "$(JAVA)" $(SPARK)

demo: setup ## Export a generated label/index/value table to out/demo, and verify it
	$(RUN) python examples/make_clicks.py out/clicks.parquet
	$(RUN) tfrecords export out/clicks.parquet out/demo --select label,index,value --mode overwrite
	$(RUN) tfrecords verify out/demo

test: setup ## Run the tests (SPARK=3.5 for that Spark)
	$(RUN) pytest --numprocesses 2 --dist loadfile -m "not slow" $(ARGS)

test-slow: setup ## Run the few tests that start a Spark or a TensorFlow of their own, or fill gigabytes
	$(RUN) pytest --numprocesses 2 --dist loadfile -m slow $(ARGS)

test-downloads: all-stack-jars $(SERVERS) $(ARCHIVE) .venv-lowest/.installed .venv-torch/.installed ## Fetch and build ahead what the next five need (takes --jobs)

test-stores: setup $(SERVERS) ## Test against a server of each store, and unchecked kernels
	$(RUN) python jars/fetch.py --hadoop
	$(RUN) pytest --numprocesses 2 tests/system/stores tests/system/test_unchecked_kernels.py $(ARGS)

test-cluster: jars $(ARCHIVE) ## Test on a standalone master and two workers, with both engines
	$(RUN) pytest --numprocesses 2 --dist loadfile tests/system/test_cluster.py tests/system/test_jar.py $(ARGS)
	$(RUN) pytest tests/system/test_connect.py $(ARGS)

test-stacks: stack-jars $(ARCHIVE) .venv-minio/bin/minio ## Test on YARN, with hadoop-aws, and with table formats (SPARK=3.5 for Iceberg)
	$(RUN) pytest --numprocesses 2 --dist loadfile $(STACKS_$(SPARK)) $(ARGS)

test-torch: $(VENV)/.installed .venv-torch/.installed ## Test PyTorch's ranks, and kill and resume PyTorch and Keras
	$(RUN) pytest --numprocesses 2 tests/system/training $(ARGS)

test-lowest: VENV := .venv-lowest
test-lowest: SPARK := 3.5
test-lowest: .venv-lowest/.installed java $(SERVERS) ## Run the main job and each store on the lowest versions, and install the slim distribution
	$(RUN) python jars/fetch.py --hadoop
	$(RUN) pytest --numprocesses 2 --dist loadfile tests/system/test_lowest.py tests/system/test_slim.py \
	  tests/system/stores/test_contract.py tests/inputs/text/test_dates.py \
	  tests/conversion/test_convert.py::test_both_formats_hold_what_the_readers_give $(ARGS)

test-legacy: jars .venv-legacy/.installed ## Compare with the original connector on Spark 2.4
	$(RUN) python jars/fetch.py --legacy
	$(RUN) pytest tests/system/test_legacy.py $(ARGS)

docker-test: jars ## Export on a master, two workers and an S3 server in Docker
	docker compose --file docker/compose.yaml run --build --rm submit; \
	  status=$$?; docker compose --file docker/compose.yaml down --volumes; exit $$status

dist: $(VENV)/.installed ## Build both wheels, and an archive for executors (TENSORFLOW=no for a small one)
	$(RUN) scripts/build-dist.sh requirements/spark$(SPARK).txt $(if $(filter no,$(TENSORFLOW)),--no-tensorflow)

$(ARCHIVE): pyproject.toml scripts/build-dist.sh $(shell find lib -name '*.py') | $(VENV)/.installed
	DIST=$(@D) $(MAKE) dist TENSORFLOW=no

.venv-minio/bin/minio:
	$(CONDA) --prefix "$(CURDIR)/.venv-minio" minio-server

.venv-azurite/node_modules/.bin/azurite-blob:
	npm install --prefix .venv-azurite azurite@3.35.0

.venv-gcs/fake-gcs-server:
	GOBIN="$(CURDIR)/.venv-gcs" CGO_ENABLED=0 go install -tags disable_grpc_modules github.com/fsouza/fake-gcs-server@v1.56.1

# PyTorch's CPU build, with only the slim distribution's dependencies: no TensorFlow and no Spark.
.venv-torch/.installed: slim/pyproject.toml
	$(CONDA) --prefix "$(CURDIR)/.venv-torch" python=3.11 pytorch-cpu=2.13 torchdata=0.11 pip
	.venv-torch/bin/python -m pip install --quiet --no-compile -c requirements/spark4.txt ./slim
	touch $@

# The loaders' benchmark runs this checkout's code there, beside these peers.
.venv-torch/.peers: .venv-torch/.installed
	.venv-torch/bin/python -m pip install --quiet -c requirements/spark4.txt tensorflow tfrecord==1.14.6
	touch $@

.venv-legacy/.installed:
	$(CONDA) --prefix "$(CURDIR)/.venv-legacy" python=3.7 openjdk=8 pip
	.venv-legacy/bin/python -m pip install --quiet pyspark==2.4.8
	touch $@

lint: $(VENV)/.installed ## Run ruff, strict mypy and import-linter
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

jars: setup ## Fetch the JVM connectors into jars/
	$(RUN) python jars/fetch.py

stack-jars: jars
	$(RUN) python jars/fetch.py --stacks

# One after the other, since Maven does not lock its cache.
all-stack-jars: stack-jars .venv-spark3.5/.installed
	$(MAKE) stack-jars SPARK=3.5

bench: jars .venv-tfx/.installed .venv-torch/.peers .venv-minio/bin/minio ## Time the headline work beside its peers (ARGS=--all for everything)
	$(RUN) python -m benchmarks $(ARGS)

# tfx-bsl, a peer in the benchmarks, pins versions that ours cannot share.
.venv-tfx/.installed:
	$(PYTHON) -m venv .venv-tfx
	.venv-tfx/bin/python -m pip install --quiet tfx-bsl==1.21.0 isal py-spy
	touch $@

lock: lock-lowest ## Pin today's versions in requirements/ (needs uv)
	for spark in 4 3.5; do echo "pyspark==$$spark.*" | $(COMPILE) --universal \
	  --group dev pyproject.toml - --output-file requirements/spark$$spark.txt; done

# In two steps, so that the tools of the tests are not taken at their lowest versions too.
lock-lowest: ## Pin the lowest versions that pyproject.toml allows (needs uv)
	pins=$$($(COMPILE) --resolution lowest-direct pyproject.toml) && \
	  echo "$$pins" | $(COMPILE) --group test - --output-file requirements/lowest.txt
