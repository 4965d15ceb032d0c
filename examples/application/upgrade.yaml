# Moves the cluster of cluster.yaml to a new image, with more parallelism and a memory limit.
apiVersion: savegate.dev/v1alpha1
kind: FlinkJobUpgrade
metadata:
  name: orders
spec:
  target:
    application:
      jobManager: orders-jobmanager
      taskManager: orders-taskmanager
      service: orders
  to:
    image: registry.example.com/orders:v2
    parallelism: 2
    flinkConfiguration:
      execution.checkpointing.timeout: 5 min
    patch:
      taskManager:
        template:
          spec:
            containers:
              - name: flink
                resources:
                  limits: {memory: 1280Mi}
