{{- $repository := required "set image.repository to where you pushed the image; see docs/deployment.md" .Values.image.repository -}}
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
      serviceAccountName: {{ .Release.Name | quote }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      dnsPolicy: {{ .Values.dnsPolicy }}
      # A Service named spotlevel would otherwise fill the environment with SPOTLEVEL_ variables.
      enableServiceLinks: false
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: spotlevel
          image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/spotlevel/spotlevel.yaml{{ if .Values.dryRun }}, --dry-run{{ end }}]
          env:
            # Lets the follower pass requests to the leader.
            - name: SPOTLEVEL_ADVERTISE
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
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
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/spotlevel, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ .Release.Name | quote }}}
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
