# Fails `helm uninstall` while spotlevel owns Nodes or instances. Helm's error gives this name, so it says what to do.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name | trunc 40 | trimSuffix "." }}-retire-nodes-first
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "spotlevel.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # Not the daemon's labels, which its Service and PodDisruptionBudget select.
      labels: {{- merge (dict "app.kubernetes.io/name" "spotlevel-uninstall") .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      {{- include "spotlevel.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: check
          {{- include "spotlevel.container" . | nindent 10 }}
          args: [retire, --check, --config, /etc/spotlevel/spotlevel.yaml]
          env: {{- toYaml .Values.env | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/spotlevel, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: {{ .Release.Name | quote }}}
