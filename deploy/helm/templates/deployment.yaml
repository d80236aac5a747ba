{{- $history := include "spotlevel.historyDir" . }}
{{- range .Values.extraVolumeMounts }}
  {{- if hasPrefix (printf "%s/" (clean .mountPath)) (printf "%s/" $history) }}
    {{- if include "spotlevel.historyClaim" $ }}
      {{- fail "both `persistence` and `extraVolumeMounts` give the history a volume; keep one of them" }}
    {{- end }}
    {{- $history = "" }}
  {{- end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "spotlevel.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ include "spotlevel.replicas" . }}
  {{- if not (kindIs "invalid" .Values.revisionHistoryLimit) }}
  revisionHistoryLimit: {{ int .Values.revisionHistoryLimit }}
  {{- end }}
  strategy:
    {{- if .Values.strategy }}
    {{- toYaml .Values.strategy | nindent 4 }}
    {{- else if and (include "spotlevel.steers" .) (not .Values.dryRun) }}
    # A new pod is ready only once claims are steered, which it would never be behind an old leader that does not steer.
    rollingUpdate: {maxUnavailable: 100%, maxSurge: 0}
    {{- else if include "spotlevel.historyIsExclusive" . }}
    # The old pod must let go of the volume first.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    # A pod that cannot start, as with a broken config, never displaces one that works.
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "spotlevel.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "spotlevel.selector" . | fromYaml) (.Values.podLabels | default dict) (include "spotlevel.labels" . | fromYaml) | toYaml | nindent 8 }}
      annotations:
        checksum/config: {{ list .Values.config .Values.ipv6 | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "spotlevel.pod" . | nindent 6 }}
      {{- if not (kindIs "invalid" .Values.terminationGracePeriodSeconds) }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      {{- end }}
      topologySpreadConstraints: {{- include "spotlevel.spread" . | nindent 8 }}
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
            {{- with .Values.logLevel }}
            - {name: RUST_LOG, value: spotlevel={{ . }}}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ int .Values.port }}}
            {{- if include "spotlevel.steers" . }}
            - {name: webhook, containerPort: {{ include "spotlevel.webhookPort" . }}}
            {{- end }}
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
            {{- include "spotlevel.configMounts" . | nindent 12 }}
            - {name: token, mountPath: /etc/spotlevel-token, readOnly: true}
            {{- with $history }}
            - {name: history, mountPath: {{ quote . }}}
            {{- end }}
        {{- with .Values.sidecarContainers }}{{ toYaml . | nindent 8 }}{{ end }}
      volumes:
        {{- include "spotlevel.configVolumes" . | nindent 8 }}
        - name: token
          secret: {secretName: {{ include "spotlevel.tokenSecret" . | quote }}}
        {{- if $history }}
        - name: history
          {{- with include "spotlevel.historyClaim" . }}
          persistentVolumeClaim: {claimName: {{ quote . }}}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- end }}
{{- if gt (include "spotlevel.replicas" . | int) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "name" (.Values.podDisruptionBudget).name) | nindent 2 }}
spec:
  maxUnavailable: {{ dig "maxUnavailable" 1 (.Values.podDisruptionBudget | default dict) }}
  selector:
    matchLabels: {{- include "spotlevel.selector" . | nindent 6 }}
{{- end }}
