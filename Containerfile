# zsl-edge with `watch` and `serve`. docs/guide/containers.md says how to build and run it.
FROM debian:trixie-slim AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 \
    && rm -r /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
# cpu, or gpu for CUDA and TensorRT. Their wheels bring NVIDIA's libraries, and the host brings the driver.
ARG EXTRA=cpu
COPY . /source
RUN python3 -m venv /opt/zsl-edge \
    && /opt/zsl-edge/bin/pip install --no-cache-dir "/source[${EXTRA},serve,watch]"

FROM python
COPY --from=build /opt/zsl-edge /opt/zsl-edge
# Any user can write to the cache, so that --user can be the owner of the mounted folder.
RUN useradd --uid 1000 --create-home zsl-edge \
    && install --directory --owner zsl-edge /data \
    && install --directory --mode 1777 /cache
ENV PATH=/opt/zsl-edge/bin:$PATH XDG_CACHE_HOME=/cache ZSL_EDGE_HEARTBEAT=/tmp/heartbeat
USER 1000:1000
VOLUME /cache
WORKDIR /data
# The first start downloads the model.
HEALTHCHECK --start-period=30m CMD test -n "$(find "$ZSL_EDGE_HEARTBEAT" -mmin -1)"
ENTRYPOINT ["zsl-edge"]
CMD ["--help"]
