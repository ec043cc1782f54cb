name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    container:
      image: rust:1.95-bookworm
      # The tests make namespaces and seccomp listeners of their own.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: bash .ci/run

  # What the job above imitates: AppArmor's hold on user namespaces, and Docker's own profile.
  linux-hosts:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --workspace --locked
      - run: sudo target/debug/conformance --verbose --backend namespaces --expect all=enforced
      - run: >-
          sudo target/debug/conformance --verbose --ordinary-user
          --expect all=enforced,host_services=partial --hold host_services
      - run: >-
          docker run --rm --init --network none --volume "$PWD/target/debug:/built:ro" buildpack-deps:24.04-scm
          /built/conformance --verbose --expect all=enforced,protected=partial,network=partial,host_services=partial

  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-14, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - id: build
        run: cargo build --workspace --locked
      - name: Try each guarantee on this system
        run: target/debug/hedgerow doctor
      - name: Test the profile and the launch
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: cargo test --locked --no-fail-fast -p hedgerow-macos -p hedgerow-unix -p hedgerow-history -p hedgerow-policy -p hedgerow-proxy
      - name: Conformance
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: >-
          target/debug/conformance --verbose --backend seatbelt
          --expect all=partial,writes=enforced,protected=enforced,hidden=enforced

  windows:
    strategy:
      fail-fast: false
      matrix:
        runner: [windows-2022, windows-2025]
        backend: [unelevated, elevated]
        include:
          - backend: unelevated
            tests: "--skip doubled:: --skip ::elevated::"
            expect: all=partial,hidden=none,network=advisory,host_services=none
          - backend: elevated
            tests: "::elevated::"
            expect: all=partial
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    defaults:
      run:
        shell: pwsh
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      BACKEND: ${{ matrix.backend }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install $env:RUSTUP_TOOLCHAIN --profile minimal
      - run: cargo build --workspace --locked
      - name: Build the tests
        run: |
          $packages = 'cli', 'history', 'policy', 'proxy', 'windows' | ForEach-Object { "--package=hedgerow-$_" }
          cargo test --locked --no-run --message-format json-render-diagnostics @packages `
            --lib --test history --test proxy --test resolution --test windows | ConvertFrom-Json |
            Where-Object { $_.executable -and $_.profile.test } |
            ForEach-Object executable | Set-Content "$env:RUNNER_TEMP\tests.txt"
      - run: python -m pip install pytest
      - name: Make a standard user
        id: user
        run: |
          . .ci/windows.ps1
          Initialize-StandardUser
          Initialize-Machine
      - name: See that nothing runs before setup
        run: |
          . .ci/windows.ps1
          Invoke-AsStandardUser 'C:\stage\hedgerow run cmd /c mkdir early' -Expected 125
          if (Test-Path C:\stage\workspace\early) { throw 'the command ran' }
      - name: Set up, and see that a second setup changes nothing
        if: matrix.backend == 'elevated'
        run: |
          C:\stage\hedgerow-setup.exe --user standard
          if ($LASTEXITCODE) { exit $LASTEXITCODE }
          $changes = @(C:\stage\hedgerow-setup.exe --user standard) -match '^done'
          if ($LASTEXITCODE) { exit $LASTEXITCODE }
          if ($changes) { throw "a second setup did this: $changes" }
      # This user does not own the session, so the logon SID's departure falls back.
      - name: Check the diagnosis, and do real work
        run: |
          . .ci/windows.ps1
          Invoke-AsStandardUser "pwsh -NoProfile -File $PWD\.ci\windows-work.ps1 C:\stage\hedgerow.exe $env:BACKEND"
      - name: Tests
        if: ${{ !cancelled() && steps.user.outcome == 'success' }}
        run: |
          . .ci/windows.ps1
          Invoke-TestAsStandardUser '${{ matrix.tests }}'
      - name: Conformance
        if: ${{ !cancelled() && steps.user.outcome == 'success' }}
        run: |
          . .ci/windows.ps1
          Invoke-AsStandardUser "C:\stage\conformance --verbose --backend $env:BACKEND --expect ${{ matrix.expect }}"
      - name: Uninstall, and see that nothing is left
        if: ${{ !cancelled() && steps.user.outcome == 'success' }}
        run: |
          . .ci/windows.ps1
          Invoke-AsStandardUser "C:\stage\hedgerow run --backend $env:BACKEND cmd /c mkdir made"
          if (@(Get-Trace) -notcontains 'access entries in C:\stage') { throw 'the search finds nothing' }
          # Nobody is there to answer a standard user's prompt.
          if ($env:BACKEND -eq 'elevated') {
            C:\stage\hedgerow-setup.exe --user standard --remove
            if ($LASTEXITCODE) { exit $LASTEXITCODE }
          }
          Invoke-AsStandardUser 'C:\stage\hedgerow uninstall'
          if ($left = Get-Trace) { throw "left behind: $($left -join '; ')" }
      # This one owns the session, and so tries every departure.
      - name: Set up, do real work and uninstall as an administrator
        if: ${{ !cancelled() && steps.user.outcome == 'success' && matrix.backend == 'elevated' }}
        run: |
          . .ci/windows.ps1
          New-Item -ItemType Directory C:\stage\administrator | Set-Location
          C:\stage\hedgerow.exe setup
          if ($LASTEXITCODE) { exit $LASTEXITCODE }
          # Notes the new group's SID.
          Get-Trace | Out-Null
          pwsh -NoProfile -File "$env:GITHUB_WORKSPACE\.ci\windows-work.ps1" C:\stage\hedgerow.exe elevated
          if ($LASTEXITCODE) { exit $LASTEXITCODE }
          C:\stage\hedgerow.exe uninstall
          if ($LASTEXITCODE) { exit $LASTEXITCODE }
          if ($left = Get-Trace) { throw "left behind: $($left -join '; ')" }
      - name: Lint the scripts
        if: ${{ !cancelled() }}
        run: Invoke-ScriptAnalyzer .ci -EnableExit

  # Of GitHub's runners, only this one has the process security environment.
  windows-container:
    runs-on: windows-11-arm
    timeout-minutes: 40
    defaults:
      run:
        shell: pwsh
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install $env:RUSTUP_TOOLCHAIN --profile minimal
      - run: cargo build --locked --package hedgerow-cli
      - name: With no setup, check the diagnosis and do real work
        run: |
          $hedgerow = Resolve-Path target\debug\hedgerow.exe
          Set-Location $env:RUNNER_TEMP
          pwsh -NoProfile -File "$env:GITHUB_WORKSPACE\.ci\windows-container.ps1" $hedgerow
