{{- define "brokerkeeper.rules" }}
rules:
  - apiGroups: [ec2.services.k8s.aws]
    resources: [securitygroups, subnets, vpcs]
    verbs: [get]
  - apiGroups: [secretsmanager.services.k8s.aws]
    resources: [secrets]
    verbs: [get]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create]
  {{- if .Values.workloads }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, patch, delete]
  # A broker's agent says in its log which credentials the broker enforces.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # To copy those that brokers mount into their revisions.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, patch]
  # To say why a StatefulSet makes no pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, patch, delete]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, patch, delete]
  {{- end }}
{{- end }}
{{- define "brokerkeeper.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .release.Name }}, namespace: {{ .release.Namespace }}}
{{- end }}
{{- $name := printf "%s-%s" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  {{- $annotations := deepCopy (.Values.serviceAccount.annotations | default dict) }}
  {{- with .Values.serviceAccount.roleArn }}
  {{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
  {{- end }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
{{- include "brokerkeeper.rules" . }}
{{- range .Values.namespaces | default (list "") }}
{{- include "brokerkeeper.binding" (dict "name" $name "kind" "ClusterRole" "namespace" . "release" $.Release) }}
{{- end }}
---
# For the whole cluster, even with `namespaces`: a namespace that is being deleted loses its RoleBinding first, and
# would then wait for ever on the finalizers of its resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-crds
rules:
  - apiGroups: [kafka.services.k8s.aws]
    resources: [clusters, configurations, serverlessclusters, vpcconnections]
    verbs: [list, watch, patch]
  - apiGroups: [kafka.services.k8s.aws]
    resources: [clusters/status, configurations/status, serverlessclusters/status, vpcconnections/status]
    verbs: [patch]
  - apiGroups: [brokerkeeper.dev]
    resources: [connectors, kafkausers, mqttbrokers, replicators, teams, topics]
    verbs: [list, watch, patch]
  - apiGroups: [brokerkeeper.dev]
    resources: [connectors/status, kafkausers/status, mqttbrokers/status, replicators/status, teams/status, topics/status]
    verbs: [patch]
  # For ACK's annotations.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # To learn which status fields the installed CRDs keep.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - clusters.kafka.services.k8s.aws
      - configurations.kafka.services.k8s.aws
      - serverlessclusters.kafka.services.k8s.aws
      - vpcconnections.kafka.services.k8s.aws
      - connectors.brokerkeeper.dev
      - kafkausers.brokerkeeper.dev
      - mqttbrokers.brokerkeeper.dev
      - replicators.brokerkeeper.dev
      - teams.brokerkeeper.dev
      - topics.brokerkeeper.dev
    verbs: [get]
{{- include "brokerkeeper.binding" (dict "name" (printf "%s-crds" $name) "kind" "ClusterRole" "release" .Release) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-lease
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
{{- include "brokerkeeper.binding" (dict "name" (printf "%s-lease" .Release.Name) "kind" "Role" "namespace" .Release.Namespace "release" .Release) }}
