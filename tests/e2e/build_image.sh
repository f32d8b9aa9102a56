#!/usr/bin/env bash
# Builds deploy/Dockerfile with buildah, and writes kynomesh.tar and its binary: build_image.sh DIRECTORY
#
# With STAND_INS=1 it needs no registry. It then makes both base images of Debian 12's packages and
# this machine's Rust, and cargo takes the crates that this machine has fetched. In place of rustup's
# LLVM tools they have LLVM_PROFDATA, of a conda environment. Needs root.
set -euo pipefail
project=$(realpath "$(dirname "$0")/../..")
mkdir -p "$1"
out=$(realpath "$1")
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$out/storage" --runroot "$out/run" --storage-driver vfs "$@"; }
trap 'rm -rf "$out"/{storage,run,base}' EXIT

# stand_in NAME DIRECTORY
stand_in() {
    local container
    container=$(buildah from scratch)
    cp -a "$2/." "$(buildah mount "$container")"
    buildah config --env PATH=/usr/local/rust/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" "docker.io/library/$1"
}

flags=()
if [[ -n ${STAND_INS-} ]]; then
    mmdebstrap --quiet --variant=essential bookworm "$out/base"
    stand_in debian:bookworm-slim "$out/base"
    rm -r "$out/base"
    mmdebstrap --quiet --variant=apt --include=ca-certificates,gcc,libc6-dev,make bookworm "$out/base"
    mkdir "$out/base/usr/local/rust"
    cp -a "$(rustc --print sysroot)"/{bin,lib} "$out/base/usr/local/rust"
    ln -s /bin/true "$out/base/usr/local/rust/bin/rustup"
    ln -s /llvm/bin/llvm-profdata "$out/base/usr/local/rust/lib/rustlib/$(rustc --print host-tuple)/bin"
    stand_in rust:1.95-bookworm "$out/base"
    cargo fetch --locked --manifest-path "$project/Cargo.toml"
    mkdir -p "$out/cargo/registry"
    printf '[net]\noffline = true\n' >"$out/cargo/config.toml"
    flags=(--pull-never --volume "$out/cargo:/root/.cargo" --volume "${CARGO_HOME:-$HOME/.cargo}/registry:/root/.cargo/registry")
    flags+=(--volume "$(dirname "$LLVM_PROFDATA")/..:/llvm:ro")
fi

image=docker.io/library/kynomesh:dev
buildah build "${flags[@]}" --file "$project/deploy/Dockerfile" --tag $image "$project"
rm -f "$out/kynomesh.tar"
buildah push --quiet $image "docker-archive:$out/kynomesh.tar:$image"
install "$(buildah mount "$(buildah from $image)")/bin/kynomesh" "$out"
