# docs/deploy.md gives the flags for profiling the host from this image.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && python3 -m venv /opt/pip \
    && python3 -m venv --without-pip /opt/perfboard
COPY . /source
RUN /opt/pip/bin/pip --python /opt/perfboard/bin/python3 install --no-cache-dir /source \
    && sed 's/^#user = /user = /' /source/systemd/perfboard.toml > /perfboard.toml

FROM ${BASE}
RUN apt-get update \
    && apt-get install -y --no-install-recommends linux-perf python3 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/perfboard /opt/perfboard
COPY --from=build /perfboard.toml /etc/perfboard/perfboard.toml
RUN ln -s /opt/perfboard/bin/perfboard /usr/local/bin/perfboard \
    && mkdir -m 700 /var/lib/perfboard
VOLUME /var/lib/perfboard
EXPOSE 7410
# The key is made in the volume at the first start, so that no two hosts share one.
ENTRYPOINT ["sh", "-c", "if [ \"$1\" = serve ]; then perfboard keys init; fi; exec perfboard \"$@\"", "sh"]
CMD ["serve"]
