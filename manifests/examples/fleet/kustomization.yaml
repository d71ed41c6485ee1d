# Every stage in one input, since waves order only what one run sees. docs/fleet.md explains.
resources: [test, prod]
