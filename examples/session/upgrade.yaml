# Upgrades the job "orders" on the cluster of cluster.yaml. Its two versions differ only in an argument.
apiVersion: savegate.dev/v1alpha1
kind: FlinkJobUpgrade
metadata:
  name: orders
spec:
  target:
    session: {service: flink-jobmanager, jobName: orders}
  from:
    jar: s3://my-bucket/jars/counter.jar
    args: [--name, orders, --output, /data/output, --version, v1]
  to:
    jar: s3://my-bucket/jars/counter.jar
    args: [--name, orders, --output, /data/output, --version, v2]
