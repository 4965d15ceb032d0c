# shellcheck shell=bash disable=SC2154
# Certificates and configuration files of the node. The variables are those of cluster.sh.

# cert NAME SUBJECT [OPENSSL_ARGS...]
cert() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 \
    -keyout "$data/$1.key" -out "$data/$1.crt" -subj "$2" "${@:3}" 2>>"$logs/openssl.log"
}

write_config() {
  local signed=(-CA "$data/ca.crt" -CAkey "$data/ca.key" -addext basicConstraints=CA:FALSE)
  local api=kubernetes.default
  cert ca /CN=test-ca
  cert sa /CN=service-accounts
  cert admin /O=system:masters/CN=admin "${signed[@]}" -addext extendedKeyUsage=clientAuth
  cert server /CN=node "${signed[@]}" -addext extendedKeyUsage=serverAuth -addext \
    "subjectAltName=IP:$node_ip,IP:10.96.0.1,DNS:kubernetes,DNS:$api,DNS:$api.svc,DNS:$api.svc.cluster.local"

  # Every component shares the admin identity; RBAC applies to service accounts.
  cat >"$KUBECONFIG" <<EOF
apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://$node_ip:6443", certificate-authority: "$data/ca.crt"}}]
users: [{name: admin, user: {client-certificate: "$data/admin.crt", client-key: "$data/admin.key"}}]
EOF
  chmod 600 "$KUBECONFIG"

  cat >"$data/containerd.toml" <<EOF
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"] # it would create /opt/containerd
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:1"
  restrict_oom_score_adj = true # lowering the score needs CAP_SYS_RESOURCE
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "$tools/usr/lib/cni"
  conf_dir = "$data/cni"
EOF

  mkdir "$data/cni"
  cat >"$data/cni/10-bridge.conflist" <<EOF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$pod_cidr"}}]}
EOF

  cat >"$data/kubelet.yaml" <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: "$data/ca.crt"}}
tlsCertFile: "$data/server.crt"
tlsPrivateKeyFile: "$data/server.key"
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volume-plugins
nodeStatusUpdateFrequency: 2s
# Images cannot be pulled again, so a full disk must not evict them.
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
EOF

  cat >"$data/Corefile" <<EOF
.:53 {
  bind $node_ip
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $KUBECONFIG test
    pods insecure
  }
}
EOF
  printf 'nameserver %s\nsearch svc.cluster.local cluster.local\noptions ndots:5\n' "$node_ip" >"$data/resolv.conf"
  printf '127.0.0.1 localhost\n%s node\n' "$node_ip" >"$data/hosts"
}
