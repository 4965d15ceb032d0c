# Upgrades the job of session-job.yaml. Savegate and the operator must both be able to read the jars.
apiVersion: savegate.dev/v1alpha1
kind: FlinkJobUpgrade
metadata:
  name: orders
spec:
  target:
    flinkSessionJob: {name: orders}
  to:
    jar: s3://my-bucket/jars/orders-2.0.jar
    args: [--output, /data/output, --version, v2]
