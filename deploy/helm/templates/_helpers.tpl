{{- define "spotlevel.selector" -}}
app.kubernetes.io/name: spotlevel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "spotlevel.labels" -}}
{{ include "spotlevel.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object that is named after the release. Further labels may follow it. */}}
{{- define "spotlevel.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "spotlevel.labels" . | nindent 2 }}
{{- end }}

{{/* What the daemon does in the cluster: none, observe, dry-run or provision. Each has the rights of those before it. */}}
{{- define "spotlevel.access" -}}
{{- if .Values.dryRun }}dry-run
{{- else if dig "provisioner" "enabled" false .Values.config }}provision
{{- else if dig "cluster" "observe" false .Values.config }}observe
{{- else }}none
{{- end }}
{{- end }}

{{- define "spotlevel.replicas" -}}
{{ ternary (min 1 .Values.replicas) (int .Values.replicas) .Values.dryRun }}
{{- end }}
