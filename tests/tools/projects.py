"""A small real project for each tool, as shell scripts.

In them, `$P` is a package, `$ALL` is all that the project has so far, and `$OFFLINE` is set when
the registry is out of reach.
"""

from dataclasses import dataclass, field

from registry import URL, VERSIONS


@dataclass
class Project:
    # The user's settings, and the project's first files.
    start: str
    # Makes the project depend on $P, and installs it.
    add: str
    # Throws away what the project has installed, and installs it again.
    restore: str
    test: str
    variables: dict[str, str] = field(default_factory=dict)
    # The back ends on which the tool cannot use the user's downloads.
    downloads_again: tuple[str, ...] = ()
    # The back ends on which it can use what the user has installed, but not add to it.
    cannot_add: tuple[str, ...] = ()
    # Fails if anything would be built again.
    is_fresh: str = "true"


NPMRC = f"""printf '%s\\n' registry={URL}/npm/ audit=false update-notifier=false \
    //example.com/:_authToken=made-up >~/.npmrc; echo '{{"license": "MIT"}}' >package.json
"""
REQUIRE = "for P in $ALL; do {} -e \"require('$P')\"; done"
IMPORT = 'for P in $ALL; do {} -c "import $P"; done'
VERSION = "case $P in " + " ".join(f"{name}) V={v};;" for name, v in VERSIONS.items()) + " esac"
BROWSER = "case $P in old) B=ffmpeg;; new) B=firefox;; later) B=webkit;; esac"
POM = """<project><modelVersion>4.0.0</modelVersion><groupId>demo</groupId>
<artifactId>app</artifactId><version>1</version><packaging>pom</packaging>
<build><extensions>
</extensions><plugins><plugin><artifactId>maven-install-plugin</artifactId>
<version>3.1.0</version></plugin></plugins></build></project>"""
REPOSITORIES = f"""<settings><mirrors><mirror><id>test</id><mirrorOf>*</mirrorOf>
<url>{URL}/maven</url></mirror></mirrors></settings>"""
COMMIT = "git -c user.name=a -c user.email=a@example.com commit -qm a"

PROJECTS = {
    "npm": Project(NPMRC, "npm install $P", "npm ci ${OFFLINE:+--offline}", REQUIRE.format("node")),
    "pnpm": Project(
        NPMRC,
        "pnpm add $P",
        "rm -r node_modules; pnpm install ${OFFLINE:+--offline}",
        # It would stop here, rather than use a `node_modules` from another store.
        "pnpm install --offline; test ! -e .pnpm-store; " + REQUIRE.format("node"),
        downloads_again=("landlock",),
    ),
    "yarn_classic": Project(
        NPMRC + f"""echo 'registry "{URL}/npm/"' >~/.yarnrc""",
        "yarn-classic add $P",
        "rm -r node_modules; yarn-classic install ${OFFLINE:+--offline}",
        REQUIRE.format("node"),
        {"YARN_DISABLE_SELF_UPDATE_CHECK": "true"},
    ),
    "yarn": Project(
        f"""printf '%s\\n' 'npmRegistryServer: {URL}/npm' 'unsafeHttpWhitelist: [127.0.0.1]' \
            'enableTelemetry: false' >~/.yarnrc.yml; echo {{}} >package.json""",
        "yarn-berry add $P@1.0.0",
        "rm -rf .pnp.cjs .yarn; yarn-berry install",
        REQUIRE.format("node -r ./.pnp.cjs"),
    ),
    "corepack": Project(
        "true",
        "corepack pnpm@1.0.0",
        "true",
        "corepack pnpm@1.0.0",
        {"COREPACK_NPM_REGISTRY": f"{URL}/npm", "COREPACK_INTEGRITY_KEYS": "0"},
    ),
    "bun": Project(
        NPMRC,
        "bun add $P",
        "rm -r node_modules; bun install",
        REQUIRE.format("node"),
        {"DO_NOT_TRACK": "1"},
    ),
    "deno": Project(
        f"echo registry={URL}/npm/ >~/.npmrc; echo {{}} >deno.json",
        "deno add npm:$P",
        "deno install",
        """for P in $ALL; do echo "import '$P'"; done >a.js; deno run --cached-only a.js""",
        {"DENO_NO_UPDATE_CHECK": "1"},
    ),
    "playwright": Project(
        "true",
        f"{BROWSER}; playwright-core install $B",
        f"for P in $ALL; do {BROWSER}; playwright-core install $B; done",
        f"""for P in $ALL; do {BROWSER}
            ls "${{PLAYWRIGHT_BROWSERS_PATH:-$HOME/.cache/ms-playwright}}"/$B-*/ffmpeg-linux; done""",
        {
            "PLAYWRIGHT_DOWNLOAD_HOST": f"{URL}/playwright",
            "PLAYWRIGHT_SKIP_VALIDATE_HOST_REQUIREMENTS": "1",
        },
    ),
    "pip": Project(
        """mkdir -p ~/.config/pip; printf '%s\\n' [global] trusted-host=127.0.0.1 \
            disable-pip-version-check=true retries=0 >~/.config/pip/pip.conf""",
        # pip asks an index again every time, so only a file's own address works offline.
        f"""echo {URL}/files/$P-1.0-py3-none-any.whl >>requirements.txt
            rm -rf lib; python3 -m pip install -t lib -r requirements.txt""",
        "rm -r lib; python3 -m pip install -t lib -r requirements.txt",
        IMPORT.format("PYTHONPATH=lib python3"),
    ),
    "uv": Project(
        f"""mkdir -p ~/.config/uv; echo 'index-url = "{URL}/simple"' >~/.config/uv/uv.toml
            uv init --bare --name a""",
        "uv add $P",
        "rm -r .venv; uv sync ${OFFLINE:+--offline}",
        IMPORT.format("uv run --offline python") + "; uv tool run ${OFFLINE:+--offline} old",
    ),
    "poetry": Project(
        f"""mkdir -p ~/.config/pypoetry; echo 'pypi-token.a = "made-up"' >~/.config/pypoetry/auth.toml
            printf '%s\\n' [tool.poetry] package-mode=false 'dependencies.python="^3.9"' \
                'source=[{{name="test", url="{URL}/simple"}}]' >pyproject.toml""",
        "poetry add $P",
        "poetry install",
        IMPORT.format("poetry run python"),
        {"POETRY_KEYRING_ENABLED": "false"},
        cannot_add=("landlock",),
    ),
    "pre_commit": Project(
        f"""for P in {" ".join(VERSIONS)}; do (git init -q ~/hooks/$P; cd ~/hooks/$P
                echo "[{{id: $P, name: $P, entry: 'true', language: system}}]" >.pre-commit-hooks.yaml
                git add .; {COMMIT}; git tag v1.0)
            done; git init -q; echo repos: >hooks.yaml; git add .""",
        """echo "- {repo: $HOME/hooks/$P, rev: v1.0, hooks: [{id: $P}]}" >>hooks.yaml
            pre-commit install-hooks -c hooks.yaml""",
        "pre-commit install-hooks -c hooks.yaml",
        "pre-commit run -c hooks.yaml --all-files",
    ),
    "cargo": Project(
        f"""mkdir ~/.cargo; printf '%s\\n' "source.crates-io.replace-with = 'test'" \
            "source.test.registry = 'sparse+{URL}/cargo/'" >~/.cargo/config.toml
            cargo init --lib --vcs none --name a""",
        """echo "$P = '1'" >>Cargo.toml; cargo fetch""",
        "rm Cargo.lock; cargo fetch ${OFFLINE:+--offline}",
        "cargo test --lib --offline",
        is_fresh="! cargo test --lib --offline 2>&1 | grep Compiling",
    ),
    "go": Project(
        f"go env -w GOPROXY={URL}/go GOSUMDB=off; go telemetry off || true; go mod init a",
        """go get example.com/$P@v1.0.0; echo "package a; import _ \\"example.com/$P\\"" >$P.go""",
        "go mod download",
        "go build",
        is_fresh="! go build -v 2>&1 | grep example",
    ),
    "gradle": Project(
        f"""touch settings.gradle; mkdir -p src/main/java; echo 'class A {{}}' >src/main/java/A.java
            echo "apply plugin: 'java'; repositories.maven {{
                url = '{URL}/maven'; allowInsecureProtocol = true }}" >build.gradle""",
        """echo "dependencies { implementation 'demo:$P:1' }" >>build.gradle; gradle jar""",
        "rm -r build; gradle ${OFFLINE:+--offline} jar",
        # Its daemon goes on writing for a moment after the build.
        "ls build/libs/work.jar; while pgrep -x java; do sleep 0.2; done",
        {"GRADLE_OPTS": "-Dorg.gradle.daemon=false"},
    ),
    "maven": Project(
        f"""mkdir -p ~/.m2; echo '{REPOSITORIES}' >~/.m2/settings.xml; echo '{POM}' >pom.xml
            cp -rL /usr/share/maven-repo ~/.m2/repository 2>/dev/null || true
            utils=~/.m2/repository/org/codehaus/plexus/plexus-utils; mkdir $utils/1.1
            cp $utils/2.x/*.jar $utils/1.1/plexus-utils-1.1.jar""",
        """sed -i "/^<build>/a <extension><groupId>demo</groupId><artifactId>$P</artifactId>\
<version>1</version></extension>" pom.xml; mvn -q install""",
        "mvn -q ${OFFLINE:+-o} install",
        "true",
    ),
    "nuget": Project(
        f"""mkdir -p ~/.nuget/NuGet; echo '<configuration><packageSources><clear/>
            <add key="test" value="{URL}/nuget/index.json" allowInsecureConnections="true"/>
            </packageSources></configuration>' >~/.nuget/NuGet/NuGet.Config
            echo '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><NuGetAudit>false</NuGetAudit>
            <TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>
            </PropertyGroup><ItemGroup>
            </ItemGroup></Project>' >a.csproj""",
        """sed -i "/<ItemGroup>/a <PackageReference Include='$P' Version='1.0.0'/>" a.csproj
            dotnet restore""",
        "rm -r obj; dotnet build --disable-build-servers",
        "ls bin/Debug/*/a.dll",
        {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "true"},
    ),
    "bundler": Project(
        f"""echo 'source "{URL}/gems"' >Gemfile""",
        """echo "gem '$P'" >>Gemfile; bundle install""",
        "bundle install",
        REQUIRE.format("bundle exec ruby"),
        {"GEM_HOME": "~/.gem"},
    ),
    "ccache": Project(
        "true",
        'echo "int $P;" >$P.c; ccache cc -c $P.c',
        "rm ./*.o; for P in $ALL; do ccache cc -c $P.c; done",
        "for P in $ALL; do nm $P.o | grep $P; done",
        is_fresh="ccache -z; ccache cc -c old.c; ccache --print-stats | grep 'direct_cache_hit.1'",
    ),
    "pyenv": Project(
        "mkdir ~/.pyenv",
        'python3 -m venv --without-pip "$(pyenv root)/versions/$P"; pyenv rehash',
        'for P in $ALL; do test -e ~/.pyenv/versions/$P || python3 -m venv --without-pip "$_"; done',
        "for P in $ALL; do PYENV_VERSION=$P ~/.pyenv/shims/python -c pass; done",
        cannot_add=("landlock",),
    ),
    "fnm": Project(
        "true",
        f"{VERSION}; fnm install $V",
        f"for P in $ALL; do {VERSION}; fnm exec --using $V node || fnm install $V; done",
        f"""eval "$(fnm env --shell bash)"
            for P in $ALL; do {VERSION}; fnm use $V; test "$(node)" = $P; done""",
        {"FNM_NODE_DIST_MIRROR": f"{URL}/node"},
    ),
    "mise": Project(
        "echo [tools] >tools.toml",
        f"""echo "'http:$P' = {{ version = '1', url = '{URL}/node/$P.tar.gz' }}" >>tools.toml
            mise install""",
        "mise install",
        'for P in $ALL; do test "$("$(mise where http:$P)/bin/node")" = $P; done; mise exec -- true',
        {
            "MISE_OVERRIDE_CONFIG_FILENAMES": "tools.toml",
            "MISE_TRUSTED_CONFIG_PATHS": "~/work",
            "MISE_USE_VERSIONS_HOST": "false",
            "MISE_DISABLE_UPDATE_WARNING": "true",
        },
    ),
}
