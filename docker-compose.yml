# Put POSTGRES_PASSWORD and PUSULA_ADMIN_PASSWORD in a .env file, then: docker compose up --detach
# Every other setting in that file reaches Pusula too.
x-settings: &settings
  PUSULA_DATABASE_URL: ${PUSULA_DATABASE_URL:-postgresql://pusula@database/pusula}
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in the .env file}
  # These two replace what .env says: the home is the volume, and only one service needs that password.
  PUSULA_HOME: /data
  PUSULA_ADMIN_PASSWORD: ""
  # These may also come from the shell.
  PUSULA_PUBLIC_URL: ${PUSULA_PUBLIC_URL:-}
  PUSULA_REPORT_TIMEZONE: ${PUSULA_REPORT_TIMEZONE:-UTC}
  PUSULA_EVENT_NAMES: ${PUSULA_EVENT_NAMES:-}
  # A proxy on this machine comes from Docker's gateway, which is in this range by default.
  FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-172.16.0.0/12}

x-pusula: &pusula
  build: .
  env_file: .env
  environment: *settings
  volumes:
    - home:/data
  depends_on:
    admin:
      condition: service_completed_successfully
  init: true
  restart: unless-stopped

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: pusula
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in the .env file}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, pusula]
      interval: 2s
      retries: 30
    restart: unless-stopped

  migrate:
    <<: *pusula
    command: [db, upgrade]
    depends_on:
      database:
        condition: service_healthy
    restart: "no"

  # Makes the account "admin" while there is no account, and otherwise does nothing.
  admin:
    <<: *pusula
    command: [account, ensure, admin]
    environment:
      <<: *settings
      PUSULA_ADMIN_PASSWORD: ${PUSULA_ADMIN_PASSWORD:-}
    depends_on:
      migrate:
        condition: service_completed_successfully
    restart: "no"

  api:
    <<: *pusula
    command: [serve, --host, 0.0.0.0, --no-worker]
    # Pusula speaks plain HTTP, so by default only a proxy on this machine can reach it.
    ports:
      - ${PUSULA_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz?worker=false')"]
      interval: 15s
      timeout: 10s
      start_period: 30s

  worker:
    <<: *pusula
    command: [worker]
    healthcheck:
      test: [CMD, pusula, worker, --check]
      interval: 60s
      timeout: 20s
      start_period: 30s
    stop_grace_period: 2m

volumes:
  database:
  home:
