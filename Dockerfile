FROM python:3.12-slim AS build
RUN pip install --no-cache-dir uv==0.13.15
ENV UV_PROJECT_ENVIRONMENT=/opt/pusula UV_COMPILE_BYTECODE=1
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --frozen --no-dev --extra delta --extra iceberg --no-install-project
COPY backend backend
COPY jobs jobs
COPY migrations migrations
RUN uv sync --frozen --no-dev --extra delta --extra iceberg --no-editable

FROM python:3.12-slim
# The fonts of the report's PDF and charts. Noto has the scripts that Inter lacks.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-inter fonts-noto-core fonts-noto-cjk \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home pusula && install -d -o pusula /data
COPY --from=build /opt/pusula /opt/pusula
ENV PATH=/opt/pusula/bin:$PATH PUSULA_HOME=/data
USER pusula
EXPOSE 8000
ENTRYPOINT ["pusula"]
CMD ["--help"]
