# shellcheck shell=bash
# The table of tool calls with every agent: also set to approve everything, as an ordinary user
# and on each back end.

# For its `needs`.
# shellcheck source=/dev/null
. .ci/steps/60-agents.sh

check() {
  PATH=${tools:?}/node/bin:$PATH LONG=1 tests/agents/run
}
