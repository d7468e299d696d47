# The shared deployment. docs/deployment.md shows how to write the .env file that this needs.
# A variable with no value here is passed on from .env if it is set there.

x-tendril: &tendril
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  TENDRIL_DATABASE_URL: postgresql://tendril:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/tendril
  TENDRIL_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
  TENDRIL_SECRET_KEY: ${TENDRIL_SECRET_KEY:?set it in .env}
  TENDRIL_URL: ${TENDRIL_URL:-http://127.0.0.1:5010}
  TENDRIL_LOG_FORMAT: ${TENDRIL_LOG_FORMAT:-json}
  TENDRIL_LOG_LEVEL:
  TENDRIL_CLAIM_TTL_SECONDS:
  TENDRIL_RUN_LEASE_SECONDS:
  TENDRIL_SANDBOX:
  TENDRIL_GITHUB_TOKEN:
  TENDRIL_GITHUB_URL:
  TENDRIL_GITLAB_TOKEN:
  TENDRIL_GITLAB_URL:
  TENDRIL_GITEA_TOKEN:
  TENDRIL_GITEA_URL:
  TENDRIL_NOTIFY:
  TENDRIL_RETENTION_DAYS:

services:
  web:
    <<: *tendril
    command: [tendril, serve, --host, 0.0.0.0, --port, "5010"] # it migrates first, under a lock
    environment:
      <<: *environment
      TENDRIL_ADMIN_TOKEN: ${TENDRIL_ADMIN_TOKEN:?set it in .env}
      TENDRIL_ADMIN_PASSWORD: ${TENDRIL_ADMIN_PASSWORD:?set it in .env}
      TENDRIL_METRICS_TOKEN:
      TENDRIL_RATE_LIMIT:
      TENDRIL_ALLOWED_HOSTS: web,${TENDRIL_ALLOWED_HOSTS:-}
      TENDRIL_WEB_PROCESSES:
      TENDRIL_DATABASE_CONNECTIONS:
      TASK_STORE_SEED_ADMIN_TOKEN:
      SHIPWRIGHT_TASK_STORE_AGENTS_URL:
      SHIPWRIGHT_TASK_STORE_AGENTS_API_KEY:
    ports: ["127.0.0.1:5010:5010"]
    volumes: ["web:/var/lib/tendril"]
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:5010/ready"]
      interval: 10s
      start_period: 60s

  worker: # docker compose up --scale worker=4
    <<: *tendril
    command: [tendril, worker]
    environment:
      <<: *environment
      TENDRIL_WORKERS:
      TENDRIL_GATE_SLOTS:
      TENDRIL_GATE_PARALLEL:
      TENDRIL_CACHE_SIZE:
      TENDRIL_DRAIN_SECONDS: "570" # what is left of the grace period is for handing the work back
      ANTHROPIC_API_KEY:
      ANTHROPIC_AUTH_TOKEN:
      CLAUDE_CODE_OAUTH_TOKEN:
      CODEX_API_KEY:
      OPENAI_API_KEY:
      COPILOT_GITHUB_TOKEN:
      COPILOT_PROVIDER_API_KEY:
      COPILOT_PROVIDER_BEARER_TOKEN:
      GEMINI_API_KEY:
      GOOGLE_API_KEY:
      GOOGLE_GENERATIVE_AI_API_KEY:
      OPENCODE_API_KEY:
      OPENROUTER_API_KEY:
    stop_grace_period: 10m
    shm_size: 1gb # for Chromium
    volumes: [/var/lib/tendril] # unnamed, so that each worker has its own
    depends_on:
      web: { condition: service_healthy }
    healthcheck: # a worker touches this file whenever it has reported to the database
      test: [CMD-SHELL, 'find "$$TENDRIL_HOME/worker-alive" -mmin -1 | grep -q .']
      interval: 30s
      start_period: 60s

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    shm_size: 256mb # parallel queries can outgrow Docker's 64 MB
    environment:
      POSTGRES_USER: tendril
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, tendril]
      interval: 5s
      start_period: 60s # the first start makes the database, and one after a crash replays its log

  redis: # holds only wake-ups and rate counters, so it needs no volume
    image: redis:7-bookworm
    restart: unless-stopped
    user: redis
    # Agents share the workers' network. The password comes on stdin, since anyone can read a command line.
    command: [sh, -c, "exec redis-server - <<END\nrequirepass $$REDISCLI_AUTH\nport 6379\nsave ''\nEND"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s

volumes:
  web:
  postgres:
