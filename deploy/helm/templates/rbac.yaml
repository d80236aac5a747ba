{{- $access := include "spotlevel.access" . -}}
{{- /* Two provisioners would each launch for the same pods, and end each other's instances. */}}
{{- if eq $access "provision" }}
  {{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}
    {{- $isOther := and (eq (dig "labels" "app.kubernetes.io/name" "" .metadata) "spotlevel") (ne .metadata.name $.Release.Name) }}
    {{- if and $isOther (contains "pods/eviction" (toJson .rules)) }}
      {{- fail (printf "the release %s already provisions this cluster; upgrade that one, or retire its nodes and uninstall it" .metadata.name) }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "spotlevel.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if ne $access "none" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "spotlevel.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- if ne $access "observe" }}
  - {apiGroups: [""], resources: [pods, namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
  {{- end }}
  {{- if eq $access "provision" }}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch, delete]}
  {{- /* Only a pool's terminationGracePeriod lets a drain pass over disruption budgets. */}}
  {{- if regexMatch `(?m)^[^#\n]*terminationGracePeriod["']?\s*:` (values .Values.pools | join "\n") }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "spotlevel.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
---
# The Lease and these ConfigMaps are made at run time, so that no upgrade or sync can revert them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "spotlevel.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spotlevel-brakes], verbs: [get, list, watch]}
  {{- if eq $access "dry-run" }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spotlevel-state], verbs: [get]}
  {{- else }}
  # Kubernetes cannot limit `create` to a name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spotlevel-state, spotlevel-state-damaged], verbs: [get, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [spotlevel], verbs: [get, patch]}
  {{- end }}
  {{- if eq $access "provision" }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spotlevel-intents, spotlevel-retirement], verbs: [get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "spotlevel.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
# Bound to nobody. Bind it to those who may run `spotlevel pause`, `resume`, `exclude-zone` and `retire`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "spotlevel.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spotlevel-brakes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spotlevel-retirement], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [spotlevel], verbs: [get]}
