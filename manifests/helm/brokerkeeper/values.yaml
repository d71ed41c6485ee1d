# Built from the project's Dockerfile, and pushed to a registry of yours.
image: brokerkeeper:0.1.0
replicas: 2
region: us-east-1
# The owner tag of what this operator creates. No other installation may use the same.
owner: default

# The namespaces to watch, and to have permissions for Secrets and workloads in. Empty means all.
namespaces: []
# Only resources with these labels, such as team=checkout.
selector: ""
# The roles that resources may name: ARN, or NAMESPACE=ARN.
allowedRoles: []
# Whoever may edit a namespace may declare topics, users and MQTT brokers there, as a tenant. A tenant launches no EC2
# instance, and uses another namespace's cluster only through a Team. False removes both the role and these limits.
selfService: true
# The namespaces that are no tenants, beside the operator's own.
platformNamespaces: []
# False takes away the permissions for Secrets, pods and StatefulSets, which MSK alone does not need.
workloads: true
# Only log what would be done. Nothing is written, so it can run beside ACK.
dryRun: false
# How many clusters and MQTT brokers may be disrupted at one time. 0 is no limit.
maxDisruptions: 3
# How long a wave stays healthy before the next begins, such as 30m.
soak: ""
# A Secret in the operator's namespace whose key `url` is the webhook to notify.
notifySecret: ""
extraArgs: []

serviceAccount:
  # For IRSA. EKS Pod Identity needs nothing here, only an association with this service account.
  roleArn: ""
  annotations: {}

serviceMonitor:
  enabled: false

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 256Mi}

# Of the operator's pods, each as in a pod or a container.
podLabels: {}
podAnnotations: {}
imagePullSecrets: []
env: []
priorityClassName: ""
terminationGracePeriodSeconds: 30
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
sidecars: []
