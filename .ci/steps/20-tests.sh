# shellcheck shell=bash
# The README's test command. A test that would be skipped fails here.

# The tests drive real package managers, shells, a terminal, a tracer and Samba's access check.
needs() {
  debian_packages python3-samba
  debian_packages bsdutils git git-lfs gnupg make openssh-client perl procps python3 strace
  command -v pip >/dev/null || debian_packages python3-pip
  command -v npm >/dev/null || debian_packages npm
  conda_program corepack nodejs=22
  conda_program pnpm
  powershell
  conda_program uv
  conda_program go go-nocgo
  # Under a name of its own, as `yarn` is usually version 1. install.sh sets `tools`.
  # shellcheck disable=SC2154
  if ! command -v yarn-berry >/dev/null; then
    npm install --silent --prefix "$tools/yarn" @yarnpkg/cli-dist@4
    mkdir -p "$tools/bin"
    ln -sf "$tools/yarn/node_modules/.bin/yarn" "$tools/bin/yarn-berry"
  fi
}

check() {
  cargo test --workspace --locked --no-fail-fast
}
