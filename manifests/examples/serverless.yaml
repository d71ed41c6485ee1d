apiVersion: kafka.services.k8s.aws/v1alpha1
kind: ServerlessCluster
metadata:
  name: clicks
spec:
  name: clicks
  serverless:
    vpcConfigs:
      - subnetIDs:
          - subnet-0a11111111111111a
          - subnet-0b22222222222222b
        securityGroupIDs:
          - sg-0d44444444444444d
    clientAuthentication:
      sasl:
        iam:
          enabled: true
