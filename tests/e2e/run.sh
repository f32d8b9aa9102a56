#!/usr/bin/env bash
# Runs a command against a cluster that has the test images: run.sh BINARY PYTHON COMMAND...
#
# With E2E_IMAGE, the archive of an image named kynomesh:dev, that takes the place of the one packed here.
# With KYNOMESH_RELEASED, the path of an earlier release's binary, there is an image of that too.
# With E2E_PYTHON_0_3, a Python that has a2a-sdk 0.3, the image with Python has its packages too.
# With E2E_POSTGRES, the server's program in a conda environment, there is an image of PostgreSQL.
#
# It starts a node of its own, and stops it afterwards. With E2E_CONTEXT it uses that kubectl context
# instead, and hands each image's archive to E2E_LOAD, such as "kind load image-archive".
set -euo pipefail
here=$(dirname "$(realpath "$0")")
binary=$1 python=$2
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Copies the libraries that some programs need into an image's directory.
add_libraries() {
    { ldd "${@:2}" 2>/dev/null || true; } | grep -oP '^\s+(\S+ => )?\K/\S+' | sed 's,/\./,/,' | sort -u |
        xargs cp --dereference --parents --no-clobber --target-directory "$1"
}

root=$work/root
install -D --strip "$binary" "$root/bin/kynomesh"
# As in deploy/Dockerfile. Only root could pack a file that its owner cannot read.
chmod 0551 "$root/bin/kynomesh"
if ((EUID == 0)); then
    chown 0:65533 "$root/bin/kynomesh"
    chmod 0151 "$root/bin/kynomesh"
fi
add_libraries "$root" "$binary"
if [[ -n ${E2E_IMAGE-} ]]; then
    cp "$E2E_IMAGE" "$work/kynomesh.tar"
else
    IMAGE_USER=65532:65532 "$here/cluster.sh" image docker.io/library/kynomesh:dev "$root" "$work/kynomesh.tar" /bin/kynomesh
fi

if [[ -n ${KYNOMESH_RELEASED-} ]]; then
    install -D --strip "$KYNOMESH_RELEASED" "$work/released/bin/kynomesh"
    add_libraries "$work/released" "$KYNOMESH_RELEASED"
    IMAGE_USER=65532:65532 "$here/cluster.sh" image docker.io/library/kynomesh:released "$work/released" "$work/released.tar" /bin/kynomesh
fi

if [[ -n ${E2E_POSTGRES-} ]]; then
    # It knows where it was installed, and wants a user that has a name.
    postgres=$(realpath "$(dirname "$E2E_POSTGRES")/..")
    install -d -m 1777 "$work"/postgres/{bin,etc,tmp}
    mkdir -p "$work/postgres/$postgres"
    cp -a "$postgres"/{bin,lib,share} "$work/postgres/$postgres"
    cp --dereference /bin/sh "$work/postgres/bin"
    add_libraries "$work/postgres" /bin/sh "$postgres"/bin/{postgres,initdb}
    ln -s "$postgres" "$work/postgres/postgres"
    echo postgres:x:999:999::/tmp:/bin/sh >"$work/postgres/etc/passwd"
    "$here/cluster.sh" image docker.io/library/kynomesh-postgres:dev "$work/postgres" "$work/postgres.tar"
fi

# kynomesh, with a shell, Python, the SDKs and the tests' own programs.
read -r prefix interpreter library packages < <("$python" -c 'import os, sys, sysconfig as c
print(sys.base_prefix, os.path.realpath(sys.executable), c.get_path("stdlib"), c.get_path("purelib"))')
mkdir -p "$root/$library" "$root/programs"
install -d -m 1777 "$root/tmp"
tar -C "$library" -c --exclude={./test,./site-packages,'./config-*','*.opt-?.pyc'} . | tar -C "$root/$library" -x
cp -r "$packages" "$root/packages"
if [[ -n ${E2E_PYTHON_0_3-} ]]; then
    cp -r "$("$E2E_PYTHON_0_3" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')" "$root/packages-0.3"
fi
cp "$here"/programs/*.py "$root/programs"
cp "$here/../../examples/a2a-sdk/agent.py" "$root/programs/stock.py"
cp "$root/programs/stock.py" "$root/agent.py" # where the tutorial's image has it
cp "$here"/../interop/agents/{a2a_0_3,a2a_1,echo}.py "$root/programs"
cp --dereference /bin/sh /bin/sleep "$root/bin"
cp --parents "$interpreter" "$root"
# shellcheck disable=SC2016 # expanded in the image
printf '#!/bin/sh\nPYTHONHOME=%s PYTHONPATH=${PACKAGES:-/packages} exec %s -u "$@"\n' "$prefix" "$interpreter" >"$root/bin/python"
chmod +x "$root/bin/python"
mapfile -t modules < <(find "$root/$library" "$root"/packages* -name '*.so')
add_libraries "$root" "$interpreter" /bin/sh /bin/sleep "${modules[@]}"
"$here/cluster.sh" image docker.io/library/kynomesh-python:dev "$root" "$work/python.tar"

if [[ -n ${E2E_CONTEXT-} ]]; then
    read -ra load <<<"${E2E_LOAD:?name the command that loads an image archive into that cluster}"
    for image in "$work"/*.tar; do "${load[@]}" "$image"; done
    "$@"
else
    export CLUSTER_STATE=$here/../../target/cluster
    "$here/cluster.sh" install
    trap '"$here/cluster.sh" down; rm -rf "$work"' EXIT
    "$here/cluster.sh" down
    "$here/cluster.sh" up
    for image in "$work"/*.tar; do "$here/cluster.sh" load "$image"; done
    E2E_CONTEXT=e2e "$here/cluster.sh" exec -- "$@"
fi
