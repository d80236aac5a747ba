{{- if not .Values.tokenSecret }}
{{- $name := include "spotlevel.tokenSecret" . }}
# With this, a follower reads the leader's status. An upgrade keeps it.
apiVersion: v1
kind: Secret
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "name" $name) | nindent 2 }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "token" (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
