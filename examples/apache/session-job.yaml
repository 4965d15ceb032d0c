# A job on the session cluster that the FlinkDeployment `shared` describes.
apiVersion: flink.apache.org/v1beta1
kind: FlinkSessionJob
metadata:
  name: orders
spec:
  deploymentName: shared
  job:
    jarURI: s3://my-bucket/jars/orders-1.0.jar
    args: [--output, /data/output, --version, v1]
    parallelism: 1
    # The operator's default is stateless, which Savegate refuses.
    upgradeMode: savepoint
