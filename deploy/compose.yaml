# Ports with a Postgres and a NATS of its own, on one machine:
#
#   (umask 077; deploy/new-secrets.sh > deploy/.env)
#   docker compose --file deploy/compose.yaml up --build --wait
#   docker compose --file deploy/compose.yaml exec gateway ports workspace create acme
#
# For a real model, add PORTS_MODEL to deploy/.env and put the provider's key in deploy/providers.env.
# The key of an embedding provider goes in deploy/embedding.env, which the gateway reads too.
name: ports

x-container: &container
  image: ports:0.2.0
  pull_policy: never
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-service: &service
  <<: *container
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    migrate: {condition: service_completed_successfully}
    ports-nats: {condition: service_started}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/readyz')"]
    interval: 5s
    timeout: 5s
    start_period: 60s

x-settings: &settings
  PORTS_DATABASE_URL: ${PORTS_DATABASE_URL:?run deploy/new-secrets.sh > deploy/.env}
  PORTS_OPS_LISTEN: 0.0.0.0:9090

x-nats: &nats
  PORTS_NATS_URL: ${PORTS_NATS_URL:?}

x-models-and-tools: &models-and-tools
  PORTS_MODEL: ${PORTS_MODEL:-extractive}
  PORTS_EMBEDDING_MODEL: ${PORTS_EMBEDDING_MODEL:-local/all-MiniLM-L6-v2}
  PORTS_SECRET_KEY: ${PORTS_SECRET_KEY:?}
  PORTS_PREVIOUS_SECRET_KEYS: ${PORTS_PREVIOUS_SECRET_KEYS:-}
  PORTS_EGRESS_ALLOW: ${PORTS_EGRESS_ALLOW:-}

x-embedding: &embedding {path: embedding.env, required: false}

x-providers: &providers
  - {path: providers.env, required: false}
  - *embedding

services:
  gateway:
    <<: *service
    command: [serve, gateway]
    env_file: [*embedding]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: [*settings, *models-and-tools]
      PORTS_LISTEN: 0.0.0.0:8080
      PORTS_ADMISSION_ADDRESS: dns:///admission:50051
      PORTS_STREAMER_ADDRESS: dns:///streamer:50052
      PORTS_MCP_URL: http://mcp:8081

  admission:
    <<: *service
    command: [serve, admission]
    environment:
      <<: [*settings, *nats]
      PORTS_LISTEN: 0.0.0.0:50051

  streamer:
    <<: *service
    command: [serve, streamer]
    environment:
      <<: [*settings, *nats]
      PORTS_LISTEN: 0.0.0.0:50052

  worker:
    <<: *service
    command: [serve, worker]
    env_file: *providers
    environment:
      <<: [*settings, *nats, *models-and-tools]

  mcp:
    <<: *service
    command: [serve, mcp]
    env_file: *providers
    environment:
      <<: [*settings, *models-and-tools]
      PORTS_LISTEN: 0.0.0.0:8081

  create-roles:
    <<: *container
    build: {context: .., dockerfile: deploy/Dockerfile}
    # What it prints holds the passwords, which must stay out of the log.
    entrypoint: [sh, -c, ports db init --json >/dev/null]
    environment:
      PORTS_ADMIN_DATABASE_URL: ${PORTS_ADMIN_DATABASE_URL:?}
      PORTS_OWNER_PASSWORD: ${PORTS_OWNER_PASSWORD:?}
      PORTS_SERVICE_PASSWORD: ${PORTS_SERVICE_PASSWORD:?}
    depends_on:
      ports-postgres: {condition: service_healthy}

  migrate:
    <<: *container
    command: [migrate]
    environment:
      PORTS_MIGRATION_DATABASE_URL: ${PORTS_MIGRATION_DATABASE_URL:?}
    depends_on:
      create-roles: {condition: service_completed_successfully}

  ports-postgres:
    # The image postgres:18, with pgvector added.
    image: docker.io/pgvector/pgvector:0.8.1-pg18-trixie
    restart: unless-stopped
    command: [-c, max_connections=200, -c, log_error_verbosity=terse]
    shm_size: 256m
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      start_period: 60s

  ports-nats:
    image: docker.io/library/nats:2.11
    restart: unless-stopped
    command: [--config, /etc/nats/nats.conf]
    environment:
      NATS_PASSWORD: ${NATS_PASSWORD:?}
    volumes: ["./k8s/overlays/evaluation/nats.conf:/etc/nats/nats.conf:ro"]
    tmpfs: [/data]

volumes:
  postgres:
