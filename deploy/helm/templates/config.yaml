{{- $config := deepCopy (.Values.config | default dict) }}
{{- $anywhere := ternary "[::]" "0.0.0.0" .Values.ipv6 }}
{{- $steers := include "spotlevel.steers" . }}
{{- range $key := list "listen" "state" "pools" }}
  {{- if hasKey $config $key }}
    {{- fail (printf "the chart sets config.%s itself; remove it, and use the values `port` and `pools`" $key) }}
  {{- end }}
{{- end }}
{{- if include "spotlevel.setting" (list . "cluster" "namespace") }}
  {{- fail "the chart sets config.cluster.namespace itself; remove it, and pass --namespace to helm" }}
{{- end }}
{{- range $key := list "listen" "tls" }}
  {{- if include "spotlevel.setting" (list $ "steer" $key) }}
    {{- fail (printf "the chart sets config.steer.%s itself; remove it, and use the values under `webhook`" $key) }}
  {{- end }}
{{- end }}
{{- if and $steers (include "spotlevel.setting" (list . "provisioner" "enabled")) }}
  {{- fail "spotlevel either steers Karpenter or provisions; turn off config.steer.enabled or config.provisioner.enabled" }}
{{- end }}
{{- if and (has (include "spotlevel.access" .) (list "dry-run" "provision")) (not .Values.pools) (not (include "spotlevel.readsPools" .)) }}
  {{- fail "the provisioner and a dry run need pools; pass --set-file pools.NAME=FILE, or set config.cluster.pools" }}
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
{{- $_ := set $config "listen" (printf "%s:%d" $anywhere (int .Values.port)) }}
{{- if $steers }}
  {{- $_ := set $config.steer "listen" (printf "%s:%s" $anywhere (include "spotlevel.webhookPort" .)) }}
  {{- $_ := set $config.steer "tls" (dict "certificate" "/etc/spotlevel-tls/tls.crt" "key" "/etc/spotlevel-tls/tls.key") }}
{{- end }}
{{- if include "spotlevel.setting" (list . "probes" "benchmark" "pod" "enabled") }}
  {{- $_ := merge $config.probes.benchmark.pod (dict "image" (include "spotlevel.image" .)) }}
{{- end }}
{{- with include "spotlevel.historyDir" . }}
  {{- $_ := set $config "history" (set ($config.history | default dict) "dir" .) }}
{{- end }}
{{- $_ := set $config "state" (dict "configMap" (printf "%s/spotlevel-state" .Release.Namespace)) -}}

# A Secret, because the user data in pool files often holds credentials.
apiVersion: v1
kind: Secret
metadata:
  {{- include "spotlevel.metadata" (dict "root" .) | nindent 2 }}
data:
  {{- range $name, $text := set $files "spotlevel.yaml" (printf "%s\n" (toYaml $config)) }}
  {{ quote $name }}: {{ b64enc $text | quote }}
  {{- end }}
