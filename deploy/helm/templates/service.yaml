{{- $annotations := merge (dict "spotlevel/token-secret" (include "spotlevel.tokenSecret" .)) ((.Values.service).annotations | default dict) -}}
# `spotlevel status` finds the daemon by this label, and its token by this annotation.
apiVersion: v1
kind: Service
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "labels" (dict "spotlevel/status" "true") "annotations" $annotations) | nindent 2 }}
spec:
  selector: {{- include "spotlevel.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.port }}, targetPort: http}
    {{- if include "spotlevel.steers" . }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
