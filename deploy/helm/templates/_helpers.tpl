{{/* `helm upgrade --reuse-values` brings no new default, so every template must do without the newer values. */}}

{{- define "spotlevel.name" -}}
{{ .Values.nameOverride | default "spotlevel" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* The release's name. In a parent chart that would clash, so there, and with nameOverride, it is RELEASE-NAME. */}}
{{- define "spotlevel.fullname" -}}
{{- $name := include "spotlevel.name" . }}
{{- $isSubchart := contains "/charts/" .Template.BasePath }}
{{- if .Values.fullnameOverride }}{{ .Values.fullnameOverride | trunc 63 | trimSuffix "-" }}
{{- else if and (or $isSubchart .Values.nameOverride) (not (contains $name .Release.Name)) }}
  {{- printf "%s-%s" .Release.Name $name | trunc 63 | trimSuffix "-" }}
{{- else }}{{ .Release.Name }}
{{- end }}
{{- end }}

{{- define "spotlevel.selector" -}}
app.kubernetes.io/name: {{ include "spotlevel.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "spotlevel.labels" -}}
{{- $own := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/managed-by" .Release.Service }}
{{- merge (include "spotlevel.selector" . | fromYaml) $own (.Values.additionalLabels | default dict) | toYaml }}
{{- end }}

{{/* Takes `root`, and optionally `suffix` or `name`, `namespace` or `clusterScoped`, `labels` and `annotations`. */}}
{{- define "spotlevel.metadata" -}}
name: {{ .name | default (printf "%s%s" (include "spotlevel.fullname" .root) (.suffix | default "")) | quote }}
{{- if not .clusterScoped }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
{{- end }}
labels: {{- merge dict (.labels | default dict) (include "spotlevel.labels" .root | fromYaml) | toYaml | nindent 2 }}
{{- with merge dict (.annotations | default dict) (.root.Values.additionalAnnotations | default dict) }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes the root and the keys of a setting under `config`. Gives its value, or nothing if it is unset or false. */}}
{{- define "spotlevel.setting" -}}
{{- $value := (first .).Values.config }}
{{- range rest . }}{{ $value = get ($value | default dict) . }}{{ end }}
{{- with $value }}{{ . }}{{ end }}
{{- end }}

{{- define "spotlevel.steers" -}}
{{ include "spotlevel.setting" (list . "steer" "enabled") }}
{{- end }}

{{- define "spotlevel.readsPools" -}}
{{ or (include "spotlevel.steers" .) (include "spotlevel.setting" (list . "cluster" "pools")) }}
{{- end }}

{{/* What the daemon does in the cluster: none, observe, steer, dry-run or provision. */}}
{{- define "spotlevel.access" -}}
{{- if .Values.dryRun }}dry-run
{{- else if include "spotlevel.setting" (list . "provisioner" "enabled") }}provision
{{- else if include "spotlevel.steers" . }}steer
{{- else if or (include "spotlevel.setting" (list . "cluster" "observe")) (include "spotlevel.readsPools" .) }}observe
{{- else }}none
{{- end }}
{{- end }}

{{- define "spotlevel.replicas" -}}
{{ ternary (min 1 .Values.replicas) (int .Values.replicas) .Values.dryRun }}
{{- end }}

{{- define "spotlevel.createsServiceAccount" -}}
{{ if dig "create" true (.Values.serviceAccount | default dict) }}true{{ end }}
{{- end }}

{{- define "spotlevel.serviceAccount" -}}
{{- if include "spotlevel.createsServiceAccount" . }}{{ (.Values.serviceAccount).name | default (include "spotlevel.fullname" .) }}
{{- else }}{{ required "with serviceAccount.create false, set serviceAccount.name to the account that is to get spotlevel's rights" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{- define "spotlevel.tokenSecret" -}}
{{ .Values.tokenSecret | default (printf "%s-token" (include "spotlevel.fullname" .)) }}
{{- end }}

{{- define "spotlevel.webhookPort" -}}
{{ (.Values.webhook).port | default 19724 | int }}
{{- end }}

{{/* cert-manager gets a name of its own, so that it and Helm never own the same Secret. */}}
{{- define "spotlevel.webhookSecret" -}}
{{- $suffix := ternary "webhook-issued" "webhook-tls" (eq true (((.Values.webhook).certManager).enabled | default false)) }}
{{- (.Values.webhook).tlsSecret | default (printf "%s-%s" (include "spotlevel.fullname" .) $suffix) }}
{{- end }}

{{- define "spotlevel.historyClaim" -}}
{{- with .Values.persistence }}
  {{- if .existingClaim }}{{ .existingClaim }}
  {{- else if .enabled }}{{ include "spotlevel.fullname" $ }}-history
  {{- end }}
{{- end }}
{{- end }}

{{- define "spotlevel.historyDir" -}}
{{- include "spotlevel.setting" (list . "history" "dir") | default (and (include "spotlevel.historyClaim" .) "/var/lib/spotlevel/history") }}
{{- end }}

{{/* Whether only one pod at a time can mount the history. */}}
{{- define "spotlevel.historyIsExclusive" -}}
{{ if and (include "spotlevel.historyClaim" .) (ne ((.Values.persistence).accessMode | default "") "ReadWriteMany") }}true{{ end }}
{{- end }}
