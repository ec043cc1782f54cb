# shellcheck shell=bash
# Real projects with three of the quicker tools, chosen by the commit. The slow checks have all.

# shellcheck source=.ci/projects.sh
. .ci/projects.sh

quick=(npm go fnm uv yarn ccache cargo bun pre_commit pnpm bundler corepack pip yarn_classic)
turn=$((16#$(git rev-parse HEAD | cut -c1-6)))
chosen=()
for offset in 0 1 2; do chosen+=("${quick[(turn + offset) % ${#quick[@]}]}"); done

needs() {
  project_needs "${chosen[@]}"
}

check() {
  local name patterns=()
  for name in "${chosen[@]}"; do patterns+=(-k "test_${name}_on"); done
  PATH=$project_programs:$PATH tests/tools/run -v "${patterns[@]}"
}
