resources: [../base]
namePrefix: test-
commonAnnotations:
  brokerkeeper.dev/wave: "1"
