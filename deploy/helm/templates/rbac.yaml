{{- $access := include "spotlevel.access" . }}
{{- $name := include "spotlevel.fullname" . }}
{{- $steers := include "spotlevel.steers" . }}
{{- $readsPools := include "spotlevel.readsPools" . }}
{{- $rebalances := and $steers (include "spotlevel.setting" (list . "steer" "rebalance")) }}
{{- $subject := dict "kind" "ServiceAccount" "name" (include "spotlevel.serviceAccount" .) "namespace" .Release.Namespace | toJson }}
{{- /* Two provisioners would each launch for the same pods, and end each other's instances. */}}
{{- if eq $access "provision" }}
  {{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}
    {{- $isSpotlevel := or (dig "labels" "spotlevel/access" "" .metadata) (eq (dig "labels" "app.kubernetes.io/name" "" .metadata) "spotlevel") }}
    {{- $release := dig "annotations" "meta.helm.sh/release-name" .metadata.name .metadata }}
    {{- if and $isSpotlevel (ne .metadata.name $name) (ne $release $.Release.Name) (contains "pods/eviction" (toJson .rules)) }}
      {{- fail (printf "the release %s already provisions this cluster; upgrade that one, or retire its nodes and uninstall it" $release) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if include "spotlevel.createsServiceAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "name" (include "spotlevel.serviceAccount" .) "annotations" (.Values.serviceAccount).annotations) | nindent 2 }}
{{- end }}
{{- if or (ne $access "none") .Values.additionalClusterRoleRules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "clusterScoped" true "labels" (dict "spotlevel/access" $access)) | nindent 2 }}
rules:
  {{- if ne $access "none" }}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  {{- end }}
  {{- if $readsPools }}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeoverlays], verbs: [get, list, watch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [get, list, watch]}
  - {apiGroups: [eks.amazonaws.com], resources: [nodeclasses], verbs: [get, list, watch]}
  {{- end }}
  {{- if $steers }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch{{ if and $rebalances (not .Values.dryRun) }}, patch{{ end }}]}
  {{- end }}
  {{- if or $rebalances (and (not $steers) (has $access (list "dry-run" "provision"))) }}
  - {apiGroups: [""], resources: [pods, namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  {{- if not $steers }}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  {{- end }}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list, watch]}
  {{- end }}
  {{- if eq $access "provision" }}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [patch, delete]}
  {{- /* Only a pool's terminationGracePeriod lets a drain pass over disruption budgets. A live pool can gain one at any time. */}}
  {{- if or $readsPools (regexMatch `(?m)^[^#\n]*terminationGracePeriod["']?\s*:` (values (.Values.pools | default dict) | join "\n")) }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  {{- end }}
  {{- with .Values.additionalClusterRoleRules }}{{ toYaml . | nindent 2 }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "clusterScoped" true) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
subjects: [{{ $subject }}]
{{- end }}
{{- if $steers }}
---
# Karpenter reports a capacity error only as an Event, and those of NodeClaims are in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "suffix" "-events" "namespace" "default") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "suffix" "-events" "namespace" "default") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $name }}-events"}
subjects: [{{ $subject }}]
{{- end }}
{{- if and (eq $access "provision") (include "spotlevel.setting" (list . "probes" "benchmark" "pod" "enabled")) }}
{{- $ofBenchmark := dict "root" . "suffix" "-benchmark" "namespace" (include "spotlevel.setting" (list . "probes" "benchmark" "pod" "namespace")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "spotlevel.metadata" $ofBenchmark | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  - {apiGroups: [""], resources: [pods], resourceNames: [spotlevel-benchmark], verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "spotlevel.metadata" $ofBenchmark | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $name }}-benchmark"}
subjects: [{{ $subject }}]
{{- end }}
---
# The Lease and these ConfigMaps are made at run time, so that no upgrade or sync can revert them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "spotlevel.metadata" (dict "root" .) | nindent 2 }}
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
  {{- include "spotlevel.metadata" (dict "root" .) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects: [{{ $subject }}]
---
# Bound to nobody. Bind it to those who may run `spotlevel status`, `explain` and the brakes.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "spotlevel.metadata" (dict "root" . "suffix" "-operator") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spotlevel-brakes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spotlevel-retirement], verbs: [get]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [spotlevel], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["{{ $name }}:http"], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "spotlevel.tokenSecret" . | quote }}], verbs: [get]}
