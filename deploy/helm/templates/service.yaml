apiVersion: v1
kind: Service
metadata:
  {{- include "spotlevel.metadata" . | nindent 2 }}
spec:
  selector: {{- include "spotlevel.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.port }}, targetPort: http}
