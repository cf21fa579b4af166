FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path broker --root /usr/local

FROM debian:bookworm-slim
# nats-server is for a broker that is given no `--nats`, and curl for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl nats-server \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 harken \
    && install -d -o harken /data /archive
COPY --from=build /usr/local/bin/harken /usr/local/bin/harken
USER harken
# A container's loopback is out of reach; publish these ports only where they are trusted.
ENV HARKEN_DIR=/data HARKEN_LISTEN=0.0.0.0:4222 HARKEN_HTTP=0.0.0.0:8722
EXPOSE 4222 8722
VOLUME /data
HEALTHCHECK --start-period=2m CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8722/healthz"]
ENTRYPOINT ["harken"]
CMD ["serve"]
