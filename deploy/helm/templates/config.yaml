{{- $config := deepCopy .Values.config }}
{{- range $key := list "listen" "state" "pools" }}
  {{- if hasKey $config $key }}
    {{- fail (printf "the chart sets config.%s itself; remove it, and use the values `port` and `pools`" $key) }}
  {{- end }}
{{- end }}
{{- if dig "cluster" "namespace" "" $config }}
  {{- fail "the chart sets config.cluster.namespace itself; remove it, and pass --namespace to helm" }}
{{- end }}
{{- if and (has (include "spotlevel.access" .) (list "dry-run" "provision")) (not .Values.pools) }}
  {{- fail "the provisioner and a dry run need pools; pass --set-file pools.NAME=FILE" }}
{{- end }}

{{- $files := deepCopy .Values.files }}
{{- $poolFiles := list }}
{{- range $name, $text := .Values.pools }}
  {{- $file := printf "pools.%s.yaml" (trimSuffix ".yaml" $name) }}
  {{- if hasKey $files $file }}
    {{- fail (printf "two entries of `pools` and `files` would both be written to %s; rename one" $file) }}
  {{- end }}
  {{- $_ := set $files $file $text }}
  {{- $poolFiles = append $poolFiles $file }}
{{- end }}
{{- if hasKey $files "spotlevel.yaml" }}
  {{- fail "`files` cannot hold spotlevel.yaml; put its keys under `config`" }}
{{- end }}

{{- $_ := merge $config (dict "pools" $poolFiles "cluster" (dict "namespace" .Release.Namespace)) }}
{{- $_ := set $config "listen" (printf "%s:%d" (ternary "[::]" "0.0.0.0" .Values.ipv6) (int .Values.port)) }}
{{- $_ := set $config "state" (dict "configMap" (printf "%s/spotlevel-state" .Release.Namespace)) -}}

# A Secret, because the user data in pool files often holds credentials.
apiVersion: v1
kind: Secret
metadata:
  {{- include "spotlevel.metadata" . | nindent 2 }}
data:
  {{- range $name, $text := set $files "spotlevel.yaml" (printf "%s\n" (toYaml $config)) }}
  {{ quote $name }}: {{ b64enc $text | quote }}
  {{- end }}
