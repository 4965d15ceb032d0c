# Lets Flink's Kubernetes HA keep its ConfigMaps. Give both pods `serviceAccountName: orders`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: orders
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: orders-ha
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: orders-ha
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: orders-ha}
subjects:
  - {kind: ServiceAccount, name: orders}
