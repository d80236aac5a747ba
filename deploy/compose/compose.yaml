# The simulated demo, with Prometheus and Grafana. From the repository's root:
#   docker compose -f deploy/compose/compose.yaml up
# Grafana asks for no password, so every port is published on loopback only.
name: spotlevel-demo

services:
  spotlevel:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [demo, --listen, "0.0.0.0:19723"]
    ports: ["127.0.0.1:19723:19723"]
    read_only: true

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../../dashboards/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/balance.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/spotlevel.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/spotlevel.yaml:ro
      - ../../dashboards:/dashboards:ro
