# shellcheck shell=bash
# MinIO, with one bucket. SeaweedFS will not do: it answers HEAD on a prefix with 200, so Flink's
# Presto file system takes a savepoint's directory for a file and cannot restore from it.

start_s3() {
  local dir=$SAVEGATE_E2E_DIR/s3 port
  mkdir "$dir"
  port=$(free_port)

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

  start_server s3 env MINIO_ROOT_USER="$AWS_ACCESS_KEY_ID" MINIO_ROOT_PASSWORD="$AWS_SECRET_ACCESS_KEY" \
    MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off \
    minio server --address "127.0.0.1:$port" --certs-dir "$dir/certs" "$dir/data"
}

await_s3() {
  await_server s3 http --request PUT "$AWS_ENDPOINT_URL/$SAVEGATE_E2E_BUCKET" \
    --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD'
}
