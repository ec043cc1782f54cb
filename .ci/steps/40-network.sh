# shellcheck shell=bash
# Real clients through `hedgerow run`, and `--ask` on a terminal.

javascript=${tools:?}/javascript
maven=$tools/mvn

needs() {
  debian_packages curl git openssh-client openssl iproute2 procps python3-pip golang-go \
    postgresql redis-server
  command -v javac >/dev/null || debian_packages default-jdk-headless
  command -v npm >/dev/null || debian_packages npm
  conda_program sshd openssh
  conda_program uv
  # Debian's is older than 3.9, which began to ignore Java's proxy.
  [ -x "$maven/bin/mvn" ] || micromamba create -q -y -p "$maven" -c conda-forge --no-deps maven=3.9
  conda_program gh
  [ -x "$javascript/node_modules/.bin/oxlint" ] ||
    npm install --silent --prefix "$javascript" typescript@5 @types/node@20 oxlint@1
}

lint_scripts() {
  local script=crates/hedgerow/src/prepare/fetch.cjs
  local modules=$javascript/node_modules
  "$modules/.bin/oxlint" --deny-warnings "$script"
  "$modules/.bin/tsc" --noEmit --allowJs --strict --skipLibCheck --module node16 --lib es2022 \
    --typeRoots "$modules/@types" "$script"
}

check() {
  lint_scripts
  PATH=$maven/bin:$PATH tests/network/run
}
