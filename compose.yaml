# Shunter on one host. Put the three required secrets in .env (docs/production.md), then:
#   docker compose up --detach --build --scale worker=2
name: shunter

x-redis-url: &redis-url
  SHUNTER_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env, to letters and digits}@redis:6379/0

x-archive-url: &archive-url
  SHUNTER_ARCHIVE__URL: file:///var/lib/shunter/archive

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # it rotates

x-shunter: &shunter
  <<: *service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  cap_drop: [ALL]
  configs:
    - source: settings
      target: /etc/shunter/shunter.toml
  depends_on:
    redis:
      condition: service_healthy

x-check: &check
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 60s

services:
  redis:
    <<: *service
    image: redis:7.4-alpine
    command:
      - redis-server
      - --port
      - "6379"
      - --requirepass
      - ${REDIS_PASSWORD}
      - --appendonly
      - "yes"
      - --appendfsync # a job that was accepted survives a power cut
      - always
      - --maxmemory # when full, it refuses new jobs and still records running ones
      - ${REDIS_MAXMEMORY:-2gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    healthcheck:
      <<: *check
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -qx PONG"]
      interval: 5s
    stop_grace_period: 60s

  worker:
    <<: *shunter
    command: [shunter, worker]
    environment:
      <<: [*redis-url, *archive-url]
      SHUNTER_DRAIN_SECONDS: "600"
      SHUNTER_SANDBOX__MODE: container # Docker denies the user namespaces that bubblewrap needs
      # Passed on only if set. An agent sees those that its backend's pass_env names.
      CODEX_API_KEY:
      ANTHROPIC_API_KEY:
      CLAUDE_CODE_OAUTH_TOKEN:
      GEMINI_API_KEY:
      SHUNTER_WEBHOOKS__SECRET:
      SHUNTER_NOTIFY__URLS:
      SHUNTER_DASHBOARD_URL:
    stop_grace_period: 630s # the drain, 10 s to hand jobs back, and a margin
    volumes:
      - agent-home:/home/shunter # the CLIs' logins
      - archive:/var/lib/shunter/archive
    healthcheck:
      <<: *check
      test: [CMD, shunter, worker, --check]

  api:
    <<: *shunter
    command: [shunter, serve, --host, 0.0.0.0, --port, "8080"]
    environment:
      <<: *redis-url
      SHUNTER_API_TOKEN: ${SHUNTER_API_TOKEN:?set it in .env}
      SHUNTER_TOKENS__PROMETHEUS__TOKEN: # passed on if set; add such a line for each service that calls
    volumes: ["archive:/var/lib/shunter/archive"] # it learns the path from Redis
    ports: ["127.0.0.1:8080:8080"] # plain HTTP: put a TLS proxy in front before opening it
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8080/healthz"]

  flower:
    <<: *shunter
    command: [shunter, flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      <<: *redis-url
      SHUNTER_FLOWER_AUTH: ${SHUNTER_FLOWER_AUTH:?set it in .env, as user:password}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *check
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:5555/healthcheck"]

configs:
  settings:
    file: ./deploy/shunter.toml

volumes:
  redis:
  archive:
  agent-home:
