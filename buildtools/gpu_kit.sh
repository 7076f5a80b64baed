#!/bin/sh
# The GPU kit's `run`. With no argument, it lists the steps.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
kit=${TMPDIR:-/tmp}/koboldish-gpu-kit-$(id -u)-$(cksum <"$here/kit.tar.xz" | tr ' ' -)
if [ ! -f "$kit/unpacked" ] || [ -z "$(find "$kit" -prune -user "$(id -u)")" ]; then
    rm -rf "$kit"
    mkdir -m 700 "$kit"
    tar -xJf "$here/kit.tar.xz" -C "$kit" --no-same-owner --no-overwrite-dir
    touch "$kit/unpacked"
fi

# cuBLAS may be a toolkit's or PyTorch's. Without it, Vulkan is used.
cublas=$(find /usr/local /opt /usr/lib -name 'libcublas.so.*' -printf '%h:' 2>/dev/null || true)
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$cublas$kit/lib"
# Some containers keep the driver's Vulkan manifest where the loader does not look.
export XDG_DATA_DIRS="${XDG_DATA_DIRS:-/usr/local/share:/usr/share}:/usr/local/nvidia/share"
export PYTHONPATH="$kit/packages" PYTHONNOUSERSITE=1 PYTHONUNBUFFERED=1 HF_HUB_OFFLINE=1
cd "$kit/checkout"
exec "$kit/python/bin/python3" -m bench.gpu_kit "$@"
