# Pusula has no accounts, so its port is published on loopback only.
name: pusula

x-pusula: &pusula
  build: .
  environment:
    PUSULA_DATABASE_URL: postgresql://pusula@database/pusula
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD, for example in a .env file}
  volumes:
    - home:/data
  depends_on:
    migrate:
      condition: service_completed_successfully
  restart: unless-stopped

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: pusula
      POSTGRES_PASSWORD: *password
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

  api:
    <<: *pusula
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *pusula
    command: [worker]

volumes:
  database:
  home:
