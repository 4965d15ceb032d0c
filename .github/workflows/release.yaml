# A tag vX.Y.Z publishes the image, the chart and the command line.
# The repository's variable REGISTRY names the registry's host. REGISTRY_PATH, REGISTRY_USER and the
# secret REGISTRY_TOKEN default to the repository's owner and the workflow's own login.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER || github.actor }}

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      prefix: ${{ steps.names.outputs.prefix }}
    steps:
      - uses: actions/checkout@v4
      - id: names
        env:
          OWNER: ${{ vars.REGISTRY_PATH || github.repository_owner }}
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY to the host of an OCI registry}"
          version=${GITHUB_REF_NAME#v}
          if ! grep -qxF "version = \"$version\"" Cargo.toml; then
            echo "::error::The tag $GITHUB_REF_NAME is not the version in Cargo.toml."
            exit 1
          fi
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "prefix=$REGISTRY/${OWNER,,}" >>"$GITHUB_OUTPUT"

  test:
    needs: names
    uses: ./.github/workflows/test.yaml

  cli:
    needs: test
    strategy:
      matrix:
        include:
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: |
          cargo build --release --locked
          target/release/savegate --version
          tar -czf savegate-${{ matrix.platform }}.tar.gz LICENSE -C target/release savegate
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: savegate-*.tar.gz

  image:
    needs: [names, test]
    permissions: {contents: read, packages: write}
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - env:
          IMAGE: ${{ needs.names.outputs.prefix }}/savegate:${{ needs.names.outputs.version }}-${{ matrix.architecture }}
          TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          docker build --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$IMAGE" --version
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [names, cli, image]
    permissions: {contents: write, packages: write}
    runs-on: ubuntu-24.04
    env:
      PREFIX: ${{ needs.names.outputs.prefix }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - name: Push the image and the chart
        env:
          TOKEN: ${{ secrets.REGISTRY_TOKEN || github.token }}
        run: |
          image=$PREFIX/savegate:$VERSION
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          sed -i "s|^  repository: savegate$|  repository: $PREFIX/savegate|" charts/savegate/values.yaml
          helm package charts/savegate --version "$VERSION" --app-version "$VERSION" --destination dist
          helm registry login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$TOKEN"
          helm push "dist/savegate-$VERSION.tgz" "oci://$PREFIX/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cp crds/*.yaml docs/record.schema.json dist
          packaging/krew/manifest.sh "$VERSION" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" dist/savegate-*-*.tar.gz >dist/savegate.yaml
          sums=$(cd dist && sha256sum -- *)
          echo "$sums" >dist/SHA256SUMS
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
