#!/bin/sh
# Install what a make target needs from Debian's or Ubuntu's packages, and say so.
set -eu

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

can_be_root() {
    [ "$(id -u)" = 0 ] || command -v sudo >/dev/null
}

install() {
    missing=
    for package in "$@"; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    if ! command -v apt-get >/dev/null || ! can_be_root; then
        echo "These Debian packages, or their like, are needed. Install them as root:$missing" >&2
        return 1
    fi
    echo "Installing with apt-get:$missing" >&2
    as_root apt-get update -qq &&
        # shellcheck disable=SC2086
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >/dev/null
}

# Each argument is COMMAND:PACKAGE. A command from anywhere else will do as well.
install_for() {
    wanted=
    for pair in "$@"; do
        command -v "${pair%%:*}" >/dev/null || wanted="$wanted ${pair#*:}"
    done
    # shellcheck disable=SC2086
    install $wanted
}

# Installing a server's package would start its service, or restart one of the same name.
unpack_program() {
    ! command -v "$1" >/dev/null && [ ! -x ".venv/bin/$1" ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "The tests need $1. Put it on the PATH." >&2
        return 1
    fi
    echo "Unpacking the programs of the package $1 into .venv/bin. It is not installed." >&2
    if can_be_root; then as_root apt-get update -qq; fi
    folder=$(mktemp -d)
    (cd "$folder" && apt-get download -qq "$1" && dpkg-deb -x ./*.deb .)
    cp "$folder"/usr/bin/* .venv/bin/
    rm -rf "$folder"
}

install_perf() {
    perf version >/dev/null 2>&1 && return
    echo "perf is missing." >&2
    if grep -qsi ubuntu /etc/os-release; then
        install "linux-tools-$(uname -r)" || install linux-tools-generic
        # Ubuntu's wrapper refuses a kernel that is not Ubuntu's own, but the perf behind it works.
        perf version >/dev/null 2>&1 ||
            ln -sf "$(find /usr/lib/linux-tools* -name perf | sort | tail -n 1)" .venv/bin/perf
    else
        install linux-perf
    fi
}

check_perf_permission() {
    perf record -N -e cpu-clock:u -o /dev/null true >/dev/null 2>&1 && return
    echo "This user may not record with perf (perf_event_paranoid is" \
        "$(cat /proc/sys/kernel/perf_event_paranoid 2>/dev/null || echo 'missing')). Run:" >&2
    echo "    sudo sysctl kernel.perf_event_paranoid=1" >&2
    echo "and try again. In a container, start it with --cap-add SYS_ADMIN instead." >&2
    exit 1
}

install_pprof() {
    ls /usr/lib/go-*/pkg/tool/*/pprof >/dev/null 2>&1 || install_for pprof:golang-go
}

install_basics() {
    install_perf
    echo '#include <stdio.h>' | cc -E - >/dev/null 2>&1 || install gcc libc6-dev
    check_perf_permission
}

case "$1" in
python)
    "${PYTHON:-python3}" -c 'import ensurepip, venv' 2>/dev/null || install python3 python3-venv
    ;;
demo)
    install_basics
    ;;
test)
    install_basics
    install_for g++:g++ objcopy:binutils node:nodejs setpriv:util-linux \
        qemu-arm:qemu-user systemd-analyze:systemd clang:clang debuginfod:debuginfod ip:iproute2
    install gcc-arm-linux-gnueabihf libc6-dev-armhf-cross gcc-aarch64-linux-gnu \
        libc6-dev-arm64-cross llvm
    if [ "$(id -u)" = 0 ] && [ ! -e /sys/kernel/tracing/events ]; then
        echo "Mounting tracefs, for the tests of off-CPU stacks." >&2
        mount -t tracefs tracefs /sys/kernel/tracing || true
    fi
    ;;
real-time)
    install_for cyclictest:rt-tests
    ;;
web)
    install_for node:nodejs npm:npm
    ;;
viewers)
    install_for chromium:chromium npm:npm
    command -v firefox >/dev/null || install_for firefox-esr:firefox-esr
    install_pprof
    ;;
fleet)
    unpack_program prometheus
    unpack_program promtool # a package of its own since Debian 13
    install_pprof
    ;;
bundle)
    install mmdebstrap debian-archive-keyring
    [ "${2:-}" != armv7 ] || install_for arm-linux-gnueabihf-gcc:gcc-arm-linux-gnueabihf
    ;;
deploy)
    if [ ! -e /usr/sbin/sshd ] && can_be_root; then
        echo "The tests run their own sshd. /etc/ssh/sshd_not_to_be_run keeps the system's off." >&2
        as_root mkdir -p /etc/ssh
        as_root touch /etc/ssh/sshd_not_to_be_run
    fi
    install mmdebstrap debian-archive-keyring openssh-client openssh-server sudo
    ;;
bench)
    install python3 sqlite3 gstreamer1.0-tools gstreamer1.0-plugins-base gstreamer1.0-plugins-good
    ;;
board)
    install mmdebstrap qemu-system-arm kmod cpio e2fsprogs gcc-aarch64-linux-gnu \
        libc6-dev-arm64-cross buildah podman runc golang-go device-tree-compiler
    ;;
esac
