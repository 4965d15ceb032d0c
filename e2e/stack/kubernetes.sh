# shellcheck shell=bash
# An API server with RBAC, and no node.

start_kubernetes() {
  local dir=$SAVEGATE_E2E_DIR/kubernetes etcd peer port token
  mkdir "$dir"
  etcd=http://127.0.0.1:$(free_port)
  peer=http://127.0.0.1:$(free_port)
  port=$(free_port)
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$dir/tokens.csv"
  openssl ecparam -name prime256v1 -genkey -noout -out "$dir/accounts.key"

  cat >"$dir/audit.yaml" <<END
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: Metadata, verbs: [patch, delete], resources: [{group: apps}]}]
END

  start_server etcd etcd --data-dir "$dir/etcd" --unsafe-no-fsync --logger zap \
    --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
    --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
  # The endpoint reconciler would reject a loopback address.
  start_server kube-apiserver kube-apiserver --etcd-servers "$etcd" --cert-dir "$dir" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" \
    --endpoint-reconciler-type none --service-cluster-ip-range 10.96.0.0/16 \
    --audit-policy-file "$dir/audit.yaml" --audit-log-path "$SAVEGATE_E2E_DIR/logs/audit.log" \
    --authorization-mode RBAC --token-auth-file "$dir/tokens.csv" \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file "$dir/accounts.key" --service-account-signing-key-file "$dir/accounts.key"

  cat >"$dir/kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: e2e
contexts:
  - {name: e2e, context: {cluster: e2e, user: admin}}
clusters:
  - {name: e2e, cluster: {server: "https://127.0.0.1:$port", certificate-authority: "$dir/apiserver.crt"}}
users:
  - {name: admin, user: {token: "$token"}}
END
  chmod 600 "$dir/kubeconfig"
  publish KUBECONFIG "$dir/kubeconfig"
  publish KUBECACHEDIR "$dir/cache"
}

await_kubernetes() {
  await_server kube-apiserver kubectl get --request-timeout 10s --raw /readyz
}
