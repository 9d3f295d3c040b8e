# From the checkout's root:
#   docker build -f deploy/Dockerfile -t conceptdet .
#   docker build -f deploy/Dockerfile -t conceptdet:cuda --build-arg EXTRA=cuda .
# CUDA's libraries come as wheels, so both have the same base; the host supplies the driver.

FROM python:3.11-slim-bookworm AS build
ARG EXTRA=""
ENV UV_PROJECT_ENVIRONMENT=/opt/conceptdet UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --locked --no-dev --no-install-project ${EXTRA:+--extra "$EXTRA"}
COPY conceptdet conceptdet
COPY conf conf
RUN uv sync --locked --no-dev --no-editable ${EXTRA:+--extra "$EXTRA"}

# Only for the entry point that Spark on Kubernetes expects. Keep it at uv.lock's pyspark.
FROM apache/spark:4.3.0 AS spark

FROM python:3.11-slim-bookworm
# Debian's archive keeps only each package's newest version, so a pin would soon stop the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends default-jre-headless procps tini libnss-wrapper \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 185 --create-home --home-dir /work spark
COPY --from=spark /opt/entrypoint.sh /opt/entrypoint.sh
COPY --from=build /opt/conceptdet /opt/conceptdet
COPY jobs /opt/conceptdet/jobs
ENV PATH=/opt/conceptdet/bin:$PATH \
    JAVA_HOME=/usr/lib/jvm/default-java \
    SPARK_HOME=/opt/conceptdet/lib/python3.11/site-packages/pyspark \
    PYSPARK_PYTHON=/opt/conceptdet/bin/python
USER 185
WORKDIR /work
# `driver` and `executor` start Spark's pods; anything else is run as it is.
ENTRYPOINT ["/opt/entrypoint.sh"]
CMD ["conceptdet", "--help"]
