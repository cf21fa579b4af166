# Three NATS servers, three brokers, Prometheus and Grafana: docker compose -f deploy/compose.yaml up --build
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
    configs:
      - { source: prometheus, target: /etc/prometheus/prometheus.yml }
      - { source: alerts, target: /etc/prometheus/alerts.yml }
    volumes: ["prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      # Anyone who reaches it may look. Nobody can sign in, so the default password opens nothing.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/harken.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    configs:
      - { source: datasources, target: /etc/grafana/provisioning/datasources/harken.yml }
      - { source: dashboards, target: /etc/grafana/provisioning/dashboards/harken.yml }
      - { source: dashboard, target: /etc/grafana/dashboards/harken.json }
    ports: ["127.0.0.1:3000:3000"]

configs:
  nats: { file: nats.conf }
  prometheus: { file: prometheus.yml }
  alerts: { file: alerts.yml }
  datasources: { file: grafana/datasources.yml }
  dashboards: { file: grafana/dashboards.yml }
  dashboard: { file: grafana/harken.json }

volumes:
  nats-1:
  nats-2:
  nats-3:
  archive:
  prometheus:
