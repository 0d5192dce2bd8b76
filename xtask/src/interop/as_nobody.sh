#!/bin/sh
# Usage, as root in a mount namespace of its own: as_nobody.sh SCRATCH [CLOSED NEEDED]... -- COMMAND...
#
# Root's toolchains are often in its home, which nobody else may enter. In this namespace alone, each CLOSED folder
# is replaced by an open one that holds only the NEEDED folders.
set -eu
scratch=$1
chmod 755 "$scratch"
shift
while [ "$1" != -- ]; do
    original=$scratch/original$1
    if [ ! -d "$original" ]; then
        mkdir -p "$original"
        mount --rbind "$1" "$original"
        mount -t tmpfs -o mode=755 tmpfs "$1"
    fi
    mkdir -p "$2"
    mount --rbind "$scratch/original$2" "$2"
    shift 2
done
shift
install -d -o nobody "$scratch/home" "$scratch/tmp"
cd "$scratch/home"
exec setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
    env -u CARGO_HOME HOME="$scratch/home" TMPDIR="$scratch/tmp" "$@"
