apiVersion: v2
name: smolder
description: Continuous CPU and heap profiles of every process on every node
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.22.0-0"
