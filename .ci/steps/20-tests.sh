# shellcheck shell=bash
# The README's test command. A test that would be skipped fails here.

# The tests drive real git, shells, a terminal, a tracer and Samba's access check.
needs() {
  debian_packages python3-samba
  debian_packages bsdutils git git-lfs gnupg make openssh-client perl procps python3 strace
  powershell
}

warms() {
  cargo test --workspace --locked --no-run
}

check() {
  cargo test --workspace --locked --no-fail-fast
}
