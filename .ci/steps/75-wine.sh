# shellcheck shell=bash
# All that is built for Windows: its tests under Wine, and its packages.

needs() {
  wine_target
  debian_packages cppcheck iproute2 unzip
  command -v npm >/dev/null || debian_packages npm
  powershell
}

check() {
  cppcheck --quiet --error-exitcode=1 --enable=warning,portability --platform=win64 \
    tests/wine/doubles
  # Only their syntax: the workflow that uses them also runs their linter.
  for script in .ci/*.ps1; do
    pwsh -NoProfile -Command "[void][scriptblock]::Create((Get-Content -Raw $script))"
  done
  # Each of these takes long under Wine, so they are left to the slow checks.
  slow=(a_desktop_that in_another_users_session falls_back_too no_form_is_taken the_runs_proxy
    first_run_offers_setup ::doctor_ reach_a_script each_later_layer hundreds_of_tunnels)
  tests/wine/run "${slow[@]/#/--skip=}"
  packaging/try-windows
}
