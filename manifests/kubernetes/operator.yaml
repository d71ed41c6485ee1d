---
# Source: brokerkeeper/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: brokerkeeper
  namespace: brokerkeeper
---
# Source: brokerkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokerkeeper-brokerkeeper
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
---
# Source: brokerkeeper/templates/rbac.yaml
# For the whole cluster, even with `namespaces`: a namespace that is being deleted loses its RoleBinding first, and
# would then wait for ever on the finalizers of its resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokerkeeper-brokerkeeper-crds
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
---
# Source: brokerkeeper/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokerkeeper-brokerkeeper-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kafka.services.k8s.aws]
    resources: [clusters, configurations, serverlessclusters, vpcconnections]
    verbs: [get, list, watch]
  - apiGroups: [brokerkeeper.dev]
    resources: [connectors, kafkausers, mqttbrokers, replicators, teams, topics]
    verbs: [get, list, watch]
---
# Source: brokerkeeper/templates/user-roles.yaml
# The other kinds are left out, since no Team limits what they can do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: brokerkeeper-brokerkeeper-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [brokerkeeper.dev]
    resources: [connectors, kafkausers, mqttbrokers, topics]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]

---
# Source: brokerkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: brokerkeeper-brokerkeeper
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: brokerkeeper-brokerkeeper}
subjects:
  - {kind: ServiceAccount, name: brokerkeeper, namespace: brokerkeeper}
---
# Source: brokerkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: brokerkeeper-brokerkeeper-crds
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: brokerkeeper-brokerkeeper-crds}
subjects:
  - {kind: ServiceAccount, name: brokerkeeper, namespace: brokerkeeper}
---
# Source: brokerkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: brokerkeeper-lease
  namespace: brokerkeeper
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
# Source: brokerkeeper/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: brokerkeeper-lease
  namespace: "brokerkeeper"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: brokerkeeper-lease}
subjects:
  - {kind: ServiceAccount, name: brokerkeeper, namespace: brokerkeeper}

---
# Source: brokerkeeper/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: brokerkeeper
  namespace: brokerkeeper
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/instance: brokerkeeper}
  template:
    metadata:
      labels: {"app.kubernetes.io/instance":"brokerkeeper","app.kubernetes.io/name":"brokerkeeper"}
    spec:
      serviceAccountName: brokerkeeper
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: brokerkeeper
          image: "brokerkeeper:0.1.0"
          args:
            - operator
            - --listen=0.0.0.0:8080
            - --lease-name=brokerkeeper
            - "--region=us-east-1"
            - "--owner=default"
            - --max-disruptions=3
            - "--platform-namespaces=brokerkeeper"
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          resources: {"limits":{"memory":"256Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
