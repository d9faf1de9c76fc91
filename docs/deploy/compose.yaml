# Anon-Pass and a Redis that keeps every write. docs/operating.md has the steps.
name: anonpass

services:
  anonpass:
    build:
      context: ../..
      dockerfile: docs/deploy/Dockerfile
    restart: unless-stopped
    # Longer than listen.drainSeconds.
    stop_grace_period: 30s
    read_only: true
    environment:
      ANONPASS_MASTER: ${ANONPASS_MASTER:?Put it in .env}
      ANONPASS_ADMIN_TOKEN: ${ANONPASS_ADMIN_TOKEN:?Put it in .env}
      ANONPASS_REDIS: redis://redis
    volumes:
      - ./anonpass.yaml:/data/anonpass.yaml:ro
    ports:
      - 127.0.0.1:8400:8400
      - 127.0.0.1:8401:8401
      - 127.0.0.1:8402:8402
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8402/readyz').then((r) => process.exit(r.ok ? 0 : 1))"]
      interval: 10s

  redis:
    image: redis:7
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    restart: unless-stopped
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

volumes:
  redis:
