# shellcheck shell=bash
# Limits in a delegated cgroup, on Debian 12's Linux 6.1 under QEMU.

needs() {
  debian_packages binutils busybox-static cpio e2fsprogs git kmod qemu-system-x86 strace
}

check() {
  scripts/debian-kernel --script tests/kernel/cgroup.sh
}
