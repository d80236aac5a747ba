{{- $name := printf "%s-retire-nodes-first" (include "spotlevel.fullname" . | trunc 40 | trimSuffix ".") }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "helm.sh/hook-output-log-policy" "hook-failed" -}}
# Fails `helm uninstall` while spotlevel owns Nodes or instances. Helm's error gives this name, so it says what to do.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "name" $name "annotations" $hook) | nindent 2 }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # Not the daemon's labels, which its Service and PodDisruptionBudget select.
      labels: {{- merge (dict "app.kubernetes.io/name" "spotlevel-uninstall") (.Values.podLabels | default dict) (.Values.additionalLabels | default dict) | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      {{- /* A rule that keeps the replicas apart must not keep this pod from their nodes. */}}
      {{- $pod := include "spotlevel.pod" . | fromYaml }}
      {{- $_ := unset $pod.affinity "podAntiAffinity" }}
      {{- toYaml $pod | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: check
          {{- include "spotlevel.container" . | nindent 10 }}
          args: [retire, --check, --config, /etc/spotlevel/spotlevel.yaml]
          env: {{- toYaml .Values.env | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts: {{- include "spotlevel.configMounts" . | nindent 12 }}
      volumes: {{- include "spotlevel.configVolumes" . | nindent 8 }}
