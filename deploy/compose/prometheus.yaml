global:
  # The demo's clock runs fast.
  scrape_interval: 1s
  evaluation_interval: 5s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: spotlevel
    static_configs:
      - targets: ["spotlevel:19723"]
