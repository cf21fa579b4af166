apiVersion: 1

providers:
  - name: harken
    type: file
    options: { path: /etc/grafana/dashboards }
