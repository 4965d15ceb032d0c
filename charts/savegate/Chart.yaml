apiVersion: v2
name: savegate
description: Upgrades Apache Flink jobs through a verified savepoint
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [flink, savepoint, operator]
