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

{{- define "spotlevel.tokenSecret" -}}
{{ .Values.tokenSecret | default (printf "%s-token" .Release.Name) }}
{{- end }}

{{/* What the daemon's pods and the uninstall hook's have in common. */}}
{{- define "spotlevel.pod" -}}
serviceAccountName: {{ .Release.Name | quote }}
priorityClassName: {{ .Values.priorityClassName | quote }}
dnsPolicy: {{ .Values.dnsPolicy }}
# A Service named spotlevel would otherwise fill the environment with SPOTLEVEL_ variables.
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
affinity:
  nodeAffinity:
    # On a node of its own, spotlevel could drain itself and leave nobody to launch another.
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: spotlevel/pool, operator: DoesNotExist}
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "spotlevel.container" -}}
{{- $repository := required "set image.repository to where you pushed the image; see docs/deployment.md" .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
