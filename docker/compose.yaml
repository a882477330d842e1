# `make docker-test`. The keys are for this throw-away server alone, which publishes no port.
name: pyspark-tfrecords

x-spark: &spark
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ACCESS_KEY_ID: test-user
    AWS_SECRET_ACCESS_KEY: test-password
    AWS_EC2_METADATA_DISABLED: "true"
    NO_GCE_CHECK: "true"
  volumes:
    - shared:/shared

services:
  s3:
    build:
      context: .
      dockerfile: s3.Dockerfile
    environment:
      MINIO_ROOT_USER: test-user
      MINIO_ROOT_PASSWORD: test-password
      MINIO_UPDATE: "off"

  master:
    <<: *spark
    command: scripts/spark-node.sh master master 7077

  worker:
    <<: *spark
    command: sh -c 'exec scripts/spark-node.sh worker "$$(hostname -i)" spark://master:7077 /tmp/work'
    depends_on: [master]
    deploy:
      replicas: 2

  submit:
    <<: *spark
    command: >-
      sh -c 'SPARK_LOCAL_HOSTNAME="$$(hostname -i)"
      exec scripts/smoke-test.sh spark://master:7077 /shared s3://exports/native'
    depends_on: [worker, s3]

volumes:
  shared:
