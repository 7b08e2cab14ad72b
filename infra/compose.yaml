# A whole site on one host. docs/site.md has the steps, and what goes in .env beside this file.
name: soffit

x-soffit: &soffit
  image: soffit:cpu
  build: { context: .., dockerfile: infra/Dockerfile, target: cpu }
  init: true
  restart: unless-stopped

x-quiet: &quiet
  DO_NOT_TRACK: "1"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

x-records: &records
  SOFFIT_DATABASE_URL: postgresql://soffit:${DATABASE_PASSWORD:?set it in infra/.env}@postgis:5432/soffit
  SOFFIT_S3_ENDPOINT_URL: http://minio:9000
  AWS_ACCESS_KEY_ID: soffit
  AWS_SECRET_ACCESS_KEY: ${STORE_PASSWORD:?set it in infra/.env}

services:
  postgis:
    image: postgis/postgis:18-3.6
    restart: unless-stopped
    shm_size: 1gb
    command: [postgres, -c, jit=off, -c, max_connections=400]
    environment:
      POSTGRES_USER: soffit
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD}
    configs:
      - { source: prefect-database, target: /docker-entrypoint-initdb.d/prefect.sql }
    volumes: [postgis:/var/lib/postgresql]
    ports: ["127.0.0.1:5470:5432"]
    healthcheck:
      # Over TCP, which is closed until the first start has set everything up.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, soffit]
      interval: 5s
      retries: 30

  minio:
    image: ${MINIO_IMAGE:-minio/minio:RELEASE.2025-01-20T14-49-07Z}
    restart: unless-stopped
    entrypoint: [sh, -c]
    command: ["mkdir -p /data/surveys && exec minio server /data --address 0.0.0.0:9000"]
    environment:
      MINIO_ROOT_USER: soffit
      MINIO_ROOT_PASSWORD: ${STORE_PASSWORD}
      MINIO_UPDATE: "off"
      MINIO_CALLHOME_ENABLE: "off"
      MINIO_BROWSER: "off"
    volumes: [minio:/data]
    ports: ["127.0.0.1:9000:9000"]

  prefect:
    <<: *soffit
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      <<: *quiet
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://soffit:${DATABASE_PASSWORD}@postgis:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: soffit:${PREFECT_PASSWORD:?set it in infra/.env}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /var/lib/soffit/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    ports: ["127.0.0.1:8471:4200"]
    depends_on:
      postgis: { condition: service_healthy }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 30

  worker:
    <<: *soffit
    command:
      - sh
      - -c
      - >-
        prefect work-pool create soffit --type process --overwrite --no-prompt
        && soffit deploy soffit
        && exec prefect worker start --pool soffit --limit 1
    environment:
      <<: [*quiet, *records]
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: soffit:${PREFECT_PASSWORD}
      SOFFIT_PREFECT_API_URL: http://prefect:4200/api
      SOFFIT_SOURCES: ${SOURCES:-s3://surveys}
      SOFFIT_CRON: ${CRON:-0 2 * * *}
      SOFFIT_TIMEZONE: ${TIMEZONE:-UTC}
      SOFFIT_WEBHOOK_URL: ${WEBHOOK_URL:-}
    volumes: [home:/var/lib/soffit]
    depends_on:
      prefect: { condition: service_healthy }
      minio: { condition: service_started }

  map:
    <<: *soffit
    command: [soffit, serve, --map-only, --host, 0.0.0.0, --port, "8470"]
    environment:
      <<: *records
      SOFFIT_PUBLIC_URL: ${PUBLIC_URL:-http://localhost:8470}
    volumes: [home:/var/lib/soffit]
    ports: ["127.0.0.1:8470:8470"]
    depends_on:
      postgis: { condition: service_healthy }

configs:
  prefect-database:
    content: CREATE DATABASE prefect;

volumes:
  home:
  minio:
  postgis:
