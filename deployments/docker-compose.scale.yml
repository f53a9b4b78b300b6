# Two API processes and three workers on one PostgreSQL, one Redis and one Prefect server.
# AGENT_FOLDER is the folder of your agentspec.yaml. Add the variables that it uses to `environment` below.
name: standwatch

x-standwatch: &standwatch
  image: standwatch
  pull_policy: never  # the service `prefect` builds it
  volumes: ["${AGENT_FOLDER:?set it to the absolute path of the folder with agentspec.yaml}:/agent:ro"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    prefect: {condition: service_healthy}
  init: true
  restart: unless-stopped
  stop_grace_period: 45s
  environment: &environment
    DATABASE_URL: postgresql://standwatch:${POSTGRES_PASSWORD:?set it}@postgres:5432/standwatch
    REDIS_URL: redis://redis:6379/0
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: ${PREFECT_AUTH:?set it to user:password}
    PREFECT_UI_URL: http://127.0.0.1:4200
    STANDWATCH_PUBLIC_URL: ${STANDWATCH_PUBLIC_URL:-http://127.0.0.1:8020}

services:
  serve:
    <<: *standwatch
    command: [serve, /agent/agentspec.yaml, --host, 0.0.0.0]
    environment:
      <<: *environment
      STANDWATCH_TOKENS: ${STANDWATCH_TOKENS:?set it to name:role:secret}
    ports: ["127.0.0.1:8020-8021:8020"]
    deploy: {replicas: 2}

  worker:
    <<: *standwatch
    command: [worker, /agent/agentspec.yaml]
    environment:
      <<: *environment
      STANDWATCH_METRICS_HOST: 0.0.0.0
      STANDWATCH_METRICS_PORT: "9020"
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9020/metrics')"]
    deploy: {replicas: 3}

  prefect:
    build: ..
    image: standwatch  # so that the server's version is the client's
    entrypoint: [prefect]
    command: [server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://standwatch:${POSTGRES_PASSWORD}@postgres:5432/standwatch
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_AUTH}
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /data/ui
      PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED: events,flow_runs
      PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD: P3D
      PREFECT_SERVER_EVENTS_RETENTION_PERIOD: P3D
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/data"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 10s
    init: true
    restart: unless-stopped

  postgres:
    extends: {file: docker-compose.bridge.yml, service: postgres}

  redis:
    extends: {file: docker-compose.bridge.yml, service: redis}
    ports: !reset []

volumes:
  prefect:
  postgres:
  redis:
