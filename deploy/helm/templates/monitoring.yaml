{{- $monitor := .Values.serviceMonitor }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "labels" (merge dict ($monitor.labels | default dict) ($monitor.additionalLabels | default dict))) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "spotlevel.selector" . | nindent 6 }}
  endpoints:
    {{- $endpoint := merge (dict "port" "http") ($monitor.endpointConfig | default dict) (pick $monitor "interval" "relabelings" "metricRelabelings") }}
    {{- list $endpoint | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- $rules := required "the chart's link to dashboards/ is broken; use a full checkout" (.Files.Get "dashboards/alerts.yaml") }}
  {{- $rules | replace "docs/runbook.md" .Values.prometheusRule.runbookUrl | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "suffix" "-dashboards" "labels" .Values.dashboards.labels) | nindent 2 }}
data:
  {{- /* The sidecar writes every ConfigMap's files into one folder. */}}
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  spotlevel-{{ base $path }}: {{ $.Files.Get $path | fromJson | toJson | quote }}
  {{- end }}
{{- end }}
