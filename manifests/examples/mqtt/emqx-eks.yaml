# Three nodes on EKS, with an EBS volume each, behind a Network Load Balancer.
# It needs the AWS Load Balancer Controller, and a StorageClass of the EBS CSI driver.
apiVersion: brokerkeeper.dev/v1alpha1
kind: MqttBroker
metadata:
  name: emqx-eks
spec:
  engine: emqx
  version: 5.10.0
  users:
    - name: app
  emqx:
    license: {secretKeyRef: {name: emqx, key: license}}
    dashboard: # kubectl port-forward service/emqx-eks-headless 18083
      passwordFrom: {secretKeyRef: {name: emqx, key: dashboard}}
  kubernetes:
    replicas: 3
    storage: 10Gi
    storageClassName: gp3
    serviceType: LoadBalancer
    serviceTemplate:
      loadBalancerClass: service.k8s.aws/nlb
      loadBalancerSourceRanges: [203.0.113.0/24]
      annotations:
        service.beta.kubernetes.io/aws-load-balancer-scheme: internet-facing
        service.beta.kubernetes.io/aws-load-balancer-nlb-target-type: ip
        # To end TLS at the load balancer:
        # service.beta.kubernetes.io/aws-load-balancer-ssl-cert: ARN
        # service.beta.kubernetes.io/aws-load-balancer-ssl-ports: "1883"
