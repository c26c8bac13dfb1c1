# A team gateway: two replicas behind nginx, sharing Valkey and PostgreSQL. See docs/gateway.md.
name: shift-router

x-router: &router
  image: shift-router
  environment:
    SHIFT_ROUTER_STORE__CONVERSATIONS: redis://valkey:6379
    SHIFT_ROUTER_STORE__LEDGER: postgres://router:${POSTGRES_PASSWORD:?letters and digits}@postgres/router
    SHIFT_ROUTER_ADMIN_KEY: ${SHIFT_ROUTER_ADMIN_KEY:?a long random string}
    ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
  configs:
    - { source: router, target: /etc/shift-router/shift-router.toml }
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than server.drain_timeout.
  stop_grace_period: 330s
  depends_on:
    valkey: { condition: service_healthy }
    postgres: { condition: service_healthy }

services:
  # Each replica has a volume of its own, where ledger rows wait out a PostgreSQL outage.
  router-a:
    <<: *router
    build: { context: .., dockerfile: docker/Dockerfile }
    volumes: [router-a:/data]

  router-b:
    <<: *router
    pull_policy: never
    volumes: [router-b:/data]

  nginx:
    image: docker.io/library/nginx:1.28-alpine
    configs:
      - { source: nginx, target: /etc/nginx/conf.d/default.conf }
    # Keys cross this port in the clear: add TLS before publishing it beyond this machine.
    ports: ["127.0.0.1:8787:8787"]
    restart: unless-stopped
    depends_on:
      router-a: { condition: service_healthy }
      router-b: { condition: service_healthy }

  valkey:
    image: docker.io/valkey/valkey:8-alpine
    command: [valkey-server, --maxmemory, 512mb, --maxmemory-policy, volatile-lru]
    volumes: [valkey:/data]
    restart: unless-stopped
    healthcheck: { test: [CMD, valkey-cli, ping], interval: 5s }

  postgres:
    image: docker.io/library/postgres:17-alpine
    environment:
      POSTGRES_USER: router
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?letters and digits}
    volumes: [postgres:/var/lib/postgresql/data]
    restart: unless-stopped
    healthcheck: { test: [CMD, pg_isready, -h, 127.0.0.1, -U, router], interval: 5s }

configs:
  router: { file: shift-router.toml }
  nginx: { file: nginx.conf }

volumes:
  router-a:
  router-b:
  valkey:
  postgres:
