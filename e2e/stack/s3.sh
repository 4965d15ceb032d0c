# shellcheck shell=bash
# SeaweedFS as an S3 server that checks signatures, with one bucket.

start_s3() {
  local dir=$SAVEGATE_E2E_DIR/s3 port role ports=()
  mkdir "$dir"
  port=$(free_port)
  for role in master volume filer; do
    ports+=("-$role.port=$(free_port)" "-$role.port.grpc=$(free_port)")
  done

  publish SAVEGATE_E2E_BUCKET savegate
  publish AWS_ACCESS_KEY_ID e2e-access-key
  publish AWS_SECRET_ACCESS_KEY e2e-secret-key
  publish AWS_REGION us-east-1
  publish AWS_ENDPOINT_URL "http://127.0.0.1:$port"
  publish AWS_ALLOW_HTTP true
  # A client that misses the keys must not go looking for a cloud's metadata service.
  publish AWS_EC2_METADATA_DISABLED true
  publish AWS_METADATA_ENDPOINT "$AWS_ENDPOINT_URL"
  # The developer's own settings would outrank those above, or be sent along with them.
  local own=(AWS_SESSION_TOKEN AWS_PROFILE AWS_ENDPOINT AWS_ENDPOINT_URL_S3)
  unset "${own[@]}"
  echo "unset ${own[*]}" >>"$SAVEGATE_E2E_DIR/env"

  cat >"$dir/identities.json" <<END
{"identities": [{
  "name": "e2e",
  "credentials": [{"accessKey": "$AWS_ACCESS_KEY_ID", "secretKey": "$AWS_SECRET_ACCESS_KEY"}],
  "actions": ["Admin", "Read", "Write", "List", "Tagging"]
}]}
END
  start_server s3 weed -logtostderr server -dir "$dir" -ip 127.0.0.1 -ip.bind 127.0.0.1 "${ports[@]}" \
    -master.telemetry=false -master.volumeSizeLimitMB 1024 -volume.max 32 -volume.minFreeSpace 100MiB \
    -filer -filer.localSocket "$dir/filer.sock" \
    -s3 -s3.port "$port" -s3.port.grpc "$(free_port)" -s3.port.iceberg 0 \
    -s3.localSocket "$dir/s3.sock" -s3.config "$dir/identities.json"
}

s3_put() {
  http --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --request PUT "$AWS_ENDPOINT_URL/$1" "${@:2}"
}

await_s3() {
  await_server s3 s3_put "$SAVEGATE_E2E_BUCKET"
  # Buckets can be made before the volume server has joined; objects cannot.
  await_server s3 s3_put "$SAVEGATE_E2E_BUCKET/ready" --header 'content-type: text/plain' --data ready
}
