apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "spotlevel.metadata" . | nindent 2 }}
spec:
  replicas: {{ include "spotlevel.replicas" . }}
  # A pod that cannot start, as with a broken config, never displaces one that works.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "spotlevel.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "spotlevel.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ list .Values.config .Values.ipv6 | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "spotlevel.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range $key, $otherwise := dict "topology.kubernetes.io/zone" "DoNotSchedule" "kubernetes.io/hostname" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "spotlevel.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: spotlevel
          {{- include "spotlevel.container" . | nindent 10 }}
          args: [run, --config, /etc/spotlevel/spotlevel.yaml{{ if .Values.dryRun }}, --dry-run{{ end }}]
          env:
            # Lets the follower pass requests to the leader.
            - name: SPOTLEVEL_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - {name: SPOTLEVEL_TOKEN_FILE, value: /etc/spotlevel-token/token}
            # For `kubectl exec ... spotlevel status`.
            - {name: SPOTLEVEL_ADDR, value: "localhost:{{ int .Values.port }}"}
            - {name: SPOTLEVEL_LOG_FORMAT, value: {{ .Values.logFormat }}}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ int .Values.port }}}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 10
          volumeMounts:
            - {name: config, mountPath: /etc/spotlevel, readOnly: true}
            - {name: token, mountPath: /etc/spotlevel-token, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: {{ .Release.Name | quote }}}
        - name: token
          secret: {secretName: {{ include "spotlevel.tokenSecret" . | quote }}}
{{- if gt (include "spotlevel.replicas" . | int) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "spotlevel.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "spotlevel.selector" . | nindent 6 }}
{{- end }}
