{{- $name := printf "%s-%s" .Release.Namespace .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kafka.services.k8s.aws]
    resources: [clusters, configurations, serverlessclusters, vpcconnections]
    verbs: [get, list, watch]
  - apiGroups: [brokerkeeper.dev]
    resources: [connectors, kafkausers, mqttbrokers, replicators, teams, topics]
    verbs: [get, list, watch]
{{- if .Values.selfService }}
---
# The other kinds are left out, since no Team limits what they can do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [brokerkeeper.dev]
    resources: [connectors, kafkausers, mqttbrokers, topics]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
