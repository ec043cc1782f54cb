# shellcheck shell=bash
# The table of tool calls with every agent, also with each set to approve everything.

# For its `needs`.
# shellcheck source=/dev/null
. .ci/steps/60-agents.sh

check() {
  PATH=${tools:?}/node/bin:$PATH LONG=1 tests/agents/run
}
