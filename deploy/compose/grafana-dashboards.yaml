apiVersion: 1
providers:
  - name: spotlevel
    type: file
    options: {path: /dashboards}
