# A list that closes at its key's indentation, which kubectl reads.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: main
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - key: karpenter.k8s.aws/instance-family
          operator: In
          values: [
            "c6i", "m6i"
          ]
