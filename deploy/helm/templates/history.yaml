{{- $dir := include "spotlevel.historyDir" . }}
{{- if and $dir (or (not (isAbs $dir)) (hasPrefix "/etc/spotlevel" $dir)) }}
  {{- fail "config.history.dir must be an absolute path outside /etc/spotlevel, such as /var/lib/spotlevel/history" }}
{{- end }}
{{- if and (include "spotlevel.historyIsExclusive" .) (gt (include "spotlevel.replicas" . | int) 1) }}
  {{- fail "only one pod can mount this volume; set replicas: 1, or persistence.accessMode: ReadWriteMany with a storage class such as EFS" }}
{{- end }}
{{- with .Values.persistence }}
{{- if and .enabled (not .existingClaim) }}
# Uninstalling leaves it, since the history cannot be measured again.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "spotlevel.metadata" (dict "root" $ "suffix" "-history" "annotations" (dict "helm.sh/resource-policy" "keep")) | nindent 2 }}
spec:
  accessModes: [{{ .accessMode | default "ReadWriteOnce" }}]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .size | default "1Gi" | quote }}}
{{- end }}
{{- end }}
