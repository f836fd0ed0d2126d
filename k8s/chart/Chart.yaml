apiVersion: v2
name: shardwright
description: Distributed MySQL on Kubernetes, operated by Temporal workflows
type: application
version: 0.1.0
appVersion: 0.1.0
