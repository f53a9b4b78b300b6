# The VTuber's companion (examples/companion), beside PostgreSQL with pgvector and the Redis blackboard.
# It needs STANDWATCH_TOKENS, VTUBER_ENDPOINT and a model's key, and will not start without the first.
name: standwatch-bridge

services:
  autogen_agent:
    build: ..
    image: standwatch
    command: [serve, examples/companion/agentspec.yaml, --host, 0.0.0.0]
    environment:
      DATABASE_URL: postgresql://standwatch:${POSTGRES_PASSWORD:-standwatch}@postgres:5432/standwatch
      REDIS_URL: redis://redis:6379/0
      VTUBER_ENDPOINT: ${VTUBER_ENDPOINT:-http://host.docker.internal:5001}
      LOOP_INTERVAL: ${LOOP_INTERVAL:-20}
      # These are passed on from your environment.
      STANDWATCH_TOKENS:
      OPENAI_API_KEY:
      ANTHROPIC_API_KEY:
      MODEL_PROVIDER:
      MODEL:
      MODEL_URL:
      MODEL_API_KEY:
      MAX_TOKENS_PER_DAY:
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:8020:8020", "127.0.0.1:4200:4200"]
    volumes: ["agent:/data"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    init: true
    restart: unless-stopped
    stop_grace_period: 45s

  postgres:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_USER: standwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-standwatch}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, standwatch]
      interval: 5s
      retries: 20
    restart: unless-stopped

  redis:
    image: redis:7.4-alpine
    command: [redis-server, --appendonly, "yes"]
    ports: ["127.0.0.1:6379:6379"]  # for a VTuber on this machine
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped

volumes:
  agent:
  postgres:
  redis:
