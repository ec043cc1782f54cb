# shellcheck shell=bash
# The conformance suite on Debian 12's Linux 6.1, under QEMU.

needs() {
  debian_packages binutils busybox-static cpio e2fsprogs git kmod qemu-system-x86 strace
}

check() {
  for backend in namespaces landlock; do
    scripts/debian-kernel --ordinary-user --backend "$backend"
  done
}
