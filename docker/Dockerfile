# Spark, this package and TensorFlow: serves as master, worker and driver. Build from the root.
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /app
COPY pyproject.toml README.md LICENSE ./
COPY requirements requirements
COPY lib lib
RUN pip install --no-cache-dir --constraint requirements/spark4.txt .
COPY jobs jobs
COPY jars jars
COPY scripts scripts
COPY examples examples

RUN useradd --create-home --uid 1000 spark && install --directory --owner spark /shared
USER spark
CMD ["tfrecords", "--help"]
