{{/* What the daemon's pods and the uninstall hook's have in common. */}}

{{- define "spotlevel.pod" -}}
serviceAccountName: {{ include "spotlevel.serviceAccount" . | quote }}
# An account of the user's may have turned this off.
automountServiceAccountToken: true
priorityClassName: {{ .Values.priorityClassName | quote }}
dnsPolicy: {{ .Values.dnsPolicy }}
# A Service named spotlevel would otherwise fill the environment with SPOTLEVEL_ variables.
enableServiceLinks: false
{{- $secrets := list }}
{{- range concat (.Values.image.pullSecrets | default list) (.Values.imagePullSecrets | default list) ((.Values.global).imagePullSecrets | default list) }}
  {{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) }}
{{- end }}
{{- with $secrets }}
imagePullSecrets: {{- uniq . | toYaml | nindent 2 }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "dnsConfig" "hostNetwork" "schedulerName" "initContainers" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
affinity: {{- include "spotlevel.affinity" . | nindent 2 }}
{{- $security := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- range $key, $value := .Values.podSecurityContext }}{{ $_ := set $security $key $value }}{{ end }}
securityContext: {{- toYaml $security | nindent 2 }}
{{- end }}

{{/* The user's, with one more rule in each term. On a node of its own, spotlevel could drain itself and leave nobody to launch another. */}}
{{- define "spotlevel.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) }}
{{- $nodes := $affinity.nodeAffinity | default dict }}
{{- $terms := ($nodes.requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms | default (list dict) }}
{{- range $terms }}
  {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) (dict "key" "spotlevel/pool" "operator" "DoesNotExist")) }}
{{- end }}
{{- $_ := set $nodes "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" $terms) }}
{{- $notKarpenters := dict "matchExpressions" (list (dict "key" "karpenter.sh/nodepool" "operator" "DoesNotExist")) }}
{{- $_ := merge $nodes (dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 100 "preference" $notKarpenters))) }}
{{- with $affinity.podAntiAffinity }}
  {{- $podTerms := .requiredDuringSchedulingIgnoredDuringExecution | default list }}
  {{- range .preferredDuringSchedulingIgnoredDuringExecution }}{{ $podTerms = append $podTerms .podAffinityTerm }}{{ end }}
  {{- include "spotlevel.selectOwnPods" (list $ $podTerms) }}
{{- end }}
{{- set $affinity "nodeAffinity" $nodes | toYaml }}
{{- end }}

{{- define "spotlevel.spread" -}}
{{- $constraints := list }}
{{- if kindIs "invalid" .Values.topologySpreadConstraints }}
  {{- range $key, $otherwise := dict "topology.kubernetes.io/zone" "DoNotSchedule" "kubernetes.io/hostname" "ScheduleAnyway" }}
    {{- $constraints = append $constraints (dict "topologyKey" $key "whenUnsatisfiable" $otherwise "maxSkew" 1 "nodeTaintsPolicy" "Honor" "matchLabelKeys" (list "pod-template-hash")) }}
  {{- end }}
{{- else }}
  {{- $constraints = deepCopy .Values.topologySpreadConstraints }}
{{- end }}
{{- include "spotlevel.selectOwnPods" (list . $constraints) }}
{{- toYaml $constraints }}
{{- end }}

{{/* Takes the root and a list of terms. Gives the daemon's labels to each term that has no labelSelector. */}}
{{- define "spotlevel.selectOwnPods" -}}
{{- $selector := dict "matchLabels" (include "spotlevel.selector" (first .) | fromYaml) }}
{{- range last . }}
  {{- if not (hasKey . "labelSelector") }}{{ $_ := set . "labelSelector" $selector }}{{ end }}
{{- end }}
{{- end }}

{{- define "spotlevel.image" -}}
{{- $image := .Values.image }}
{{- $repository := required "set image.repository to where you pushed the image; see docs/deployment.md" $image.repository }}
{{- $digest := ternary (printf "@%s" $image.digest) "" (not (empty $image.digest)) -}}
{{ printf "%s:%s%s" $repository ($image.tag | default .Chart.AppVersion) $digest }}
{{- end }}

{{- define "spotlevel.container" -}}
image: {{ include "spotlevel.image" . | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy | default .Values.image.pullPolicy }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- with .Values.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
{{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
{{- range $key, $value := .Values.securityContext }}{{ $_ := set $security $key $value }}{{ end }}
securityContext: {{- toYaml $security | nindent 2 }}
{{- end }}

{{/* The files that the config can name. */}}
{{- define "spotlevel.configMounts" -}}
- {name: config, mountPath: /etc/spotlevel, readOnly: true}
{{- if include "spotlevel.steers" . }}
- {name: tls, mountPath: /etc/spotlevel-tls, readOnly: true}
{{- end }}
{{- with .Values.extraVolumeMounts }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "spotlevel.configVolumes" -}}
- name: config
  secret: {secretName: {{ include "spotlevel.fullname" . | quote }}}
{{- if include "spotlevel.steers" . }}
- name: tls
  secret: {secretName: {{ include "spotlevel.webhookSecret" . | quote }}}
{{- end }}
{{- with .Values.extraVolumes }}
{{ toYaml . }}
{{- end }}
{{- end }}
