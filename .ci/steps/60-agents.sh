# shellcheck shell=bash
# Real agents, the official MCP clients, the recipes and the packages.

needs() {
  debian_packages bubblewrap fish iproute2 python3-venv zsh
  powershell
  # Debian's Node is too old for the agents.
  if ! node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null; then
    [ -d "${tools:?}/node" ] || micromamba create -q -y -p "$tools/node" -c conda-forge nodejs >/dev/null
  fi
}

check() {
  export PATH=${tools:?}/node/bin:$PATH
  tests/agents/run
  (cd tests/agents && npm run --silent lint)
  packaging/try
}
