# Three NATS servers, three brokers and Prometheus: docker compose -f deploy/compose.yaml up --build
name: harken

x-nats: &nats
  image: ${NATS_IMAGE:-nats:2.11-alpine}
  restart: unless-stopped
  entrypoint: [nats-server, --config, /etc/nats/cluster.conf]
  configs: [{ source: nats, target: /etc/nats/cluster.conf }]
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 2s
    start_period: 1m

x-broker: &broker
  build: ..
  restart: unless-stopped
  # A stop stores the results in hand and a checkpoint.
  stop_grace_period: 15s
  environment:
    HARKEN_NATS: nats://nats-1:4222,nats://nats-2:4222,nats://nats-3:4222
    HARKEN_SHARDS: "3"
    HARKEN_REPLICAS: "3"
    HARKEN_ARCHIVE: /archive
  volumes: ["archive:/archive"]
  depends_on:
    nats-1: { condition: service_healthy }
    nats-2: { condition: service_healthy }
    nats-3: { condition: service_healthy }

services:
  nats-1:
    <<: *nats
    command: [--name, nats-1]
    volumes: ["nats-1:/data"]
    ports: ["127.0.0.1:4222:4222"]
  nats-2:
    <<: *nats
    command: [--name, nats-2]
    volumes: ["nats-2:/data"]
    ports: ["127.0.0.1:4223:4222"]
  nats-3:
    <<: *nats
    command: [--name, nats-3]
    volumes: ["nats-3:/data"]
    ports: ["127.0.0.1:4224:4222"]

  broker-1: *broker
  broker-2: *broker
  broker-3: *broker

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    configs: [{ source: prometheus, target: /etc/prometheus/prometheus.yml }]
    volumes: ["prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

configs:
  nats: { file: nats.conf }
  prometheus: { file: prometheus.yml }

volumes:
  nats-1:
  nats-2:
  nats-3:
  archive:
  prometheus:
