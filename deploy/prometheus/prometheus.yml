# Merge this into your Prometheus's configuration.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: shunter
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/shunter-token # holds the value of SHUNTER_TOKENS__PROMETHEUS__TOKEN
    static_configs:
      - targets: ["127.0.0.1:8080"] # in Kubernetes, api.shunter:8080. Any one API process reports for all.
