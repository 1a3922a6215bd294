apiVersion: v2
name: smolder
description: Continuous CPU and heap profiles of every process on every node
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.22.0-0"
