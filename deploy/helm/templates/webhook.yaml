{{- if include "spotlevel.steers" . }}
{{- $webhook := .Values.webhook | default dict }}
{{- $name := include "spotlevel.fullname" . }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $secret := include "spotlevel.webhookSecret" . }}
{{- $annotations := deepCopy ($webhook.annotations | default dict) }}
{{- $authority := "" }}
{{- if eq (include "spotlevel.webhookPort" . | int) (int .Values.port) }}
  {{- fail "`port` and `webhook.port` must differ" }}
{{- end }}

{{- if ($webhook.certManager).enabled }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/%s-webhook" .Release.Namespace $name) }}
{{- $issuer := $webhook.certManager.issuerRef }}
{{- if not $issuer }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "suffix" "-webhook") | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "suffix" "-webhook") | nindent 2 }}
spec:
  secretName: {{ quote $secret }}
  dnsNames: [{{ quote $host }}]
  privateKey: {algorithm: ECDSA}
  {{- if $issuer }}
  issuerRef: {{- toYaml $issuer | nindent 4 }}
  {{- else }}
  issuerRef: {kind: Issuer, name: "{{ $name }}-webhook"}
  # Each renewal of a self-signed certificate leaves claims unsteered until the kubelet has updated the files.
  duration: 87600h
  {{- end }}

{{- else if $webhook.tlsSecret }}
{{- $authority = $webhook.caBundle | default "" | b64enc | default (lookup "v1" "Secret" .Release.Namespace $secret | dig "data" "ca.crt" "") }}
{{- if not (or $authority $annotations) }}
  {{- fail (printf "the API server needs the authority that signed the certificate in the Secret %s; put it in that Secret as ca.crt, or pass --set-file webhook.caBundle=FILE" $secret) }}
{{- end }}

{{- else }}
{{- $data := lookup "v1" "Secret" .Release.Namespace $secret | dig "data" dict }}
{{- if not (and (get $data "ca.crt") (get $data "tls.crt") (get $data "tls.key")) }}
  {{- /* ECDSA, because the API server makes one handshake for each claim of a burst. */}}
  {{- $ca := genCAWithKey (printf "%s-ca" (trunc 60 $name)) 3650 (genPrivateKey "ecdsa") }}
  {{- $leaf := genSignedCertWithKey $name nil (list $host) 3650 $ca (genPrivateKey "ecdsa") }}
  {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $leaf.Cert) "tls.key" (b64enc $leaf.Key) }}
{{- end }}
{{- $authority = get $data "ca.crt" }}
---
# An upgrade keeps it. To get a new one, delete it and upgrade.
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "name" $secret) | nindent 2 }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "clusterScoped" true "annotations" $annotations) | nindent 2 }}
webhooks:
  - name: nodeclaims.spotlevel.io
    rules:
      - {apiGroups: [karpenter.sh], apiVersions: [v1], operations: [CREATE], resources: [nodeclaims], scope: Cluster}
    # Without an answer in time, the claim goes through as Karpenter wrote it.
    failurePolicy: Ignore
    timeoutSeconds: {{ $webhook.timeoutSeconds | default 2 | int }}
    sideEffects: NoneOnDryRun
    reinvocationPolicy: Never
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }}, port: 443, path: /nodeclaims}
      {{- with $authority }}
      caBundle: {{ quote . }}
      {{- end }}
{{- end }}
