global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: harken
    static_configs:
      - targets: ["broker-1:8722", "broker-2:8722", "broker-3:8722"]
