# The S3 server that the tests use, from the same package.
FROM mambaorg/micromamba:2
RUN micromamba install --yes --name base --override-channels --channel conda-forge minio-server \
    && micromamba clean --all --yes
CMD ["sh", "-c", "mkdir -p /tmp/data/exports && exec minio server /tmp/data"]
