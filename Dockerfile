# Python comes from conda-forge for its SQLite. Debian's is older than 3.51.3, which mends a rare
# corruption when several processes write and checkpoint at once.
FROM mambaorg/micromamba:2.3.2 AS build
RUN micromamba create --yes --quiet --prefix /opt/conda/envs/nextpick --channel conda-forge \
        python=3.14 "libsqlite>=3.51.3" \
    && micromamba create --yes --quiet --prefix /opt/conda/envs/tools --channel conda-forge uv
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY migrations migrations
COPY app app
# For example "[dask]".
ARG EXTRAS=""
RUN /opt/conda/envs/tools/bin/uv pip install --quiet --no-cache --compile-bytecode \
        --python /opt/conda/envs/nextpick --constraint constraints.txt ".${EXTRAS}"

FROM debian:13-slim
COPY --from=build /opt/conda/envs/nextpick /opt/conda/envs/nextpick
RUN useradd --uid 10001 --home-dir /data --no-create-home nextpick \
    && install --directory --owner nextpick --group nextpick --mode 700 /data
# Everything that is written goes to /data, so the root can be mounted read-only.
ENV PATH=/opt/conda/envs/nextpick/bin:/usr/bin:/bin \
    NEXTPICK_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/data/kernels \
    TMPDIR=/data \
    PYTHONDONTWRITEBYTECODE=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# The first start compiles the kernels.
HEALTHCHECK --interval=10s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8000); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["nextpick"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
