apiVersion: v2
name: spotlevel
description: Measures EC2 Spot capacity per zone and keeps a Kubernetes cluster level across zones
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [aws, spot, autoscaling]
