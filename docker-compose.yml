# Needs POSTGRES_PASSWORD, NEXTPICK_API_KEY and NEXTPICK_SECRET in .env: see docs/operations.md.
name: nextpick

x-nextpick: &nextpick
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 20s
  environment:
    NEXTPICK_DATABASE_URL: postgresql://nextpick@database/nextpick
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in .env, for example to the output of openssl rand -hex 24}
    NEXTPICK_API_KEY: ${NEXTPICK_API_KEY:?Set it in .env, for example to the output of openssl rand -hex 24}
    NEXTPICK_SECRET: ${NEXTPICK_SECRET:?Set it in .env, for example to the output of openssl rand -hex 24}
    NEXTPICK_CORS_ORIGINS: ${NEXTPICK_CORS_ORIGINS:-}
  volumes:
    - data:/data
  depends_on:
    database:
      condition: service_healthy
  logging: &logging
    driver: local

services:
  api:
    <<: *nextpick
    command: [serve, --host, 0.0.0.0, --port, "8000", --no-jobs]
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *nextpick
    command: [worker]
    healthcheck:
      disable: true

  database:
    image: postgres:17
    # A recycled log segment would keep the bytes of an erased customer.
    command: [postgres, -c, wal_recycle=off]
    restart: unless-stopped
    environment:
      POSTGRES_USER: nextpick
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env, for example to the output of openssl rand -hex 24}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which opens only once the first start has made the database.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, nextpick]
      interval: 3s
      retries: 20
    logging: *logging

volumes:
  data:
  database:
