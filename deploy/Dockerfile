# From the repository's root: docker build -f deploy/Dockerfile -t livecurve:0.1.0 .
FROM python:3.11-bookworm AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY estimators estimators
COPY stream_app stream_app
RUN python -m venv /opt/livecurve && /opt/livecurve/bin/pip install --no-cache-dir ".[avro,protobuf,msk]"

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-log-init --home-dir /data livecurve \
    && install -d -o livecurve -g livecurve /data
COPY --from=build /opt/livecurve /opt/livecurve
# Compiled estimators are kept on the volume, so that only the first start compiles them.
ENV PATH=/opt/livecurve/bin:$PATH \
    NUMBA_CACHE_DIR=/data/.numba \
    OPENBLAS_NUM_THREADS=1 \
    LIVECURVE_STATE_DATA_DIR=/data \
    LIVECURVE_WEB_HOST=0.0.0.0
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 6066
HEALTHCHECK --interval=10s --timeout=10s --start-period=300s --retries=6 \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 6066); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["livecurve"]
CMD ["worker"]
