# Two replicas behind a proxy, with PostgreSQL, an S3 server and Dask. See docs/scale.md.
#   Put API_KEYS, POSTGRES_PASSWORD and S3_SECRET in .env (each from `openssl rand -hex 24`), then:
#   docker compose up --build --scale worker=4
name: glmengine

x-glmengine: &glmengine
  build: { context: ., args: { EXTRAS: "dask,postgres" } }
  restart: unless-stopped
  init: true

x-s3: &s3
  AWS_ACCESS_KEY_ID: glmengine
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
  AWS_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

services:
  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["127.0.0.1:8000:8000"]
    configs: [{ source: proxy, target: /etc/caddy/Caddyfile }]

  api:
    <<: *glmengine
    deploy: { replicas: 2 }
    stop_grace_period: 30s
    environment:
      <<: *s3
      GLMENGINE_API_KEYS: ${API_KEYS:?}
      GLMENGINE_DATABASE_URL: postgresql://postgres:${POSTGRES_PASSWORD:?}@postgres/postgres
      GLMENGINE_FILES_LOCATION: s3://glmengine
      GLMENGINE_S3_ENDPOINT: http://s3:8333
      GLMENGINE_DASK_SCHEDULER: tcp://scheduler:8786
    depends_on:
      postgres: { condition: service_healthy }
      bucket: { condition: service_completed_successfully }

  # Whoever reaches Dask's ports can run code on the workers, so none is published.
  scheduler:
    <<: *glmengine
    entrypoint: [dask, scheduler, --no-dashboard]
    healthcheck: { disable: true }

  worker:
    <<: *glmengine
    entrypoint: [dask, worker, "tcp://scheduler:8786", --nthreads=1, --memory-limit=4GiB, --no-dashboard, --local-directory=/data]
    deploy: { replicas: 2 }
    environment: *s3
    healthcheck: { disable: true }

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["catalogue:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      interval: 2s
      retries: 30

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for keys, so the others stay on the container's loopback.
    command: [server, -dir=/data, -ip=127.0.0.1, -volume.max=0, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    environment: *s3
    volumes: ["files:/data"]

  bucket:
    <<: *glmengine
    restart: on-failure
    entrypoint:
      - python
      - -c
      - from pyarrow import fs; fs.S3FileSystem(endpoint_override="http://s3:8333", allow_bucket_creation=True, retry_strategy=fs.AwsStandardS3RetryStrategy(12)).create_dir("glmengine")
    environment: *s3
    depends_on: [s3]

configs:
  proxy:
    content: |
      :8000 {
        reverse_proxy {
          dynamic a api 8000 {
            refresh 2s
          }
          lb_try_duration 10s
        }
      }

volumes:
  catalogue:
  files:
