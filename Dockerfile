# One image for the UE, the BS and the emulator.
FROM python:3.11.13-slim-bookworm

ENV PATH=/opt/tap/venv/bin:$PATH
ENV NUMBA_CACHE_DIR=/opt/tap/kernels
ENV ORT_DISABLE_TELEMETRY=1

COPY . /opt/tap/source
RUN python -m venv /opt/tap/venv && pip install --no-cache-dir /opt/tap/source
RUN install -d -o 10001 /opt/tap/kernels

USER 10001
# On another kind of CPU than the builder's, a service compiles again before it is ready.
RUN python -m tap_services.warm
ENTRYPOINT ["tap-csi"]
