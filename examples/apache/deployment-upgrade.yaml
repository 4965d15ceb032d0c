# Upgrades the job of deployment.yaml. Edit `to` for each release.
apiVersion: savegate.dev/v1alpha1
kind: FlinkJobUpgrade
metadata:
  name: orders
spec:
  target:
    flinkDeployment: {name: orders}
  to:
    image: registry.example/orders:2.0
