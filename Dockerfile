FROM python:3.11-slim AS build
WORKDIR /source
RUN python -m venv /opt/glmengine
COPY . .
# Such as dask,postgres.
ARG EXTRAS
RUN /opt/glmengine/bin/pip install --no-cache-dir --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home glmengine && install -d -o glmengine -m 700 /data
COPY --from=build /opt/glmengine /opt/glmengine
# Numba needs somewhere to write its compiled kernels, and the volume is writable even on a read-only root.
ENV PATH=/opt/glmengine/bin:$PATH \
    GLMENGINE_HOST=0.0.0.0 \
    GLMENGINE_PORT=8000 \
    GLMENGINE_DATA_DIR=/data \
    NUMBA_CACHE_DIR=/data/kernels
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=90s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['GLMENGINE_PORT'])); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["glmengine"]
CMD ["serve"]
