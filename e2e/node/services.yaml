# What the tests share: an S3 server, and a web server that shows them their jobs' output.
apiVersion: v1
kind: Namespace
metadata: {name: savegate-e2e}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: scripts, namespace: savegate-e2e}
data:
  # GET /cgi-bin/output?NAMESPACE. The sink hides a file behind a dot until it commits it.
  output: |
    #!/bin/sh
    printf 'Content-Type: text/plain\r\n\r\n'
    case $QUERY_STRING in *[!a-z0-9-]*) exit ;; esac
    cat /data/"$QUERY_STRING"/output/* 2>/dev/null
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: services, namespace: savegate-e2e}
spec:
  selector: {matchLabels: {app: services}}
  template:
    metadata: {labels: {app: services}}
    spec:
      terminationGracePeriodSeconds: 1
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: files
          image: localhost/services:1
          command: [sh, -c, "chmod 1777 /data && exec httpd -f -p 8080 -h /www"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
          volumeMounts: [{name: data, mountPath: /data}, {name: scripts, mountPath: /www/cgi-bin}]
        - name: s3
          image: localhost/services:1
          command: [sh, -c, "mkdir -p /buckets/savegate && exec minio server --address :9000 /buckets"]
          env:
            - {name: MINIO_ROOT_USER, value: e2e-access-key}
            - {name: MINIO_ROOT_PASSWORD, value: e2e-secret-key}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: MINIO_CALLHOME_ENABLE, value: "off"}
            - {name: MINIO_BROWSER, value: "off"}
          readinessProbe: {httpGet: {port: 9000, path: /minio/health/cluster}, periodSeconds: 2, timeoutSeconds: 10}
          volumeMounts: [{name: buckets, mountPath: /buckets}]
      volumes:
        - {name: data, hostPath: {path: /var/lib/savegate-e2e, type: DirectoryOrCreate}}
        - {name: scripts, configMap: {name: scripts, defaultMode: 0o755}}
        - {name: buckets, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata: {name: services, namespace: savegate-e2e}
spec:
  selector: {app: services}
  ports: [{name: files, port: 8080}, {name: s3, port: 9000}]
