# For each tag such as v0.2.0: the image for amd64 and arm64, an archive for each, and the chart.
#
# It needs the repository's variable IMAGE, such as registry.example.com/team/kynomesh, and the
# secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  IMAGE: ${{ vars.IMAGE }}
  REGISTRY_USER: ${{ secrets.REGISTRY_USER }}

jobs:
  build:
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build the image, and check that the tag is its version
        run: |
          docker build --file deploy/Dockerfile --tag "$IMAGE:$GITHUB_REF_NAME-$ARCHITECTURE" .
          test "$(docker run --rm "$IMAGE:$GITHUB_REF_NAME-$ARCHITECTURE" --version)" = "kynomesh ${GITHUB_REF_NAME#v}"
      - name: Put the same binary in the archive
        run: |
          mkdir -p target/image
          docker cp "$(docker create "$IMAGE:$GITHUB_REF_NAME-$ARCHITECTURE"):/bin/kynomesh" target/image
          chmod 755 target/image/kynomesh
          make archive BUILD=image
      - name: Push the image
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker push "$IMAGE:$GITHUB_REF_NAME-$ARCHITECTURE"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.architecture }}
          path: target/dist/*.tar.gz*

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {path: target/dist, merge-multiple: true}
      - name: Give both images one tag
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker buildx imagetools create --tag "$IMAGE:$GITHUB_REF_NAME" "$IMAGE:$GITHUB_REF_NAME"-{amd64,arm64}
      - name: Pack the chart, with that image as its default
        run: make chart HELM=helm IMAGE="$IMAGE:$GITHUB_REF_NAME" VERSION="${GITHUB_REF_NAME#v}"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes "See CHANGELOG.md." target/dist/*.{tar.gz,sha256,tgz}
