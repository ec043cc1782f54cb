use super::*;

/// The text to show, and whether a secret was found.
fn redacted(format: Format, text: &str) -> (String, bool) {
    let variables = [("PASSED".into(), "made-up".into())].into();
    let mut redaction = Redaction::new(&variables, true);
    (without_secrets(text, format, &mut redaction), redaction.had_secret)
}

#[track_caller]
fn expect(format: Format, text: &str, shown: &str) {
    assert_eq!(redacted(format, text), (shown.to_owned(), true));
    assert_eq!(redacted(format, &text.replace('\n', "\r\n")).0.replace('\r', ""), shown);
}

#[test]
fn npm_keeps_its_registries_and_switches() {
    expect(
        Format::Ini,
        "registry = https://example.com/npm/ ; was made-up\n\
         //auth.example.com/npm/:_authToken=made-up\n_auth=made-up\n# _password=made-up\n\
         //example.com/:_authToken=${PASSED}\n//example.org/:_authToken=${DROPPED}\n\
         @a:registry=https://user:made/up@example.org/\n@b:registry=https://example.org/?t=made-up\n\
         @c:registry=https://example.org/0123456789madeup0123456789madeup/\n\
         https-proxy=http://example.com:8080\nalways-auth=true\n",
        "registry = https://example.com/npm/\n//example.com/:_authToken=${PASSED}\n\
         @a:registry=https://example.org/\n@b:registry=https://example.org/\nalways-auth=true\n",
    );
    expect(Format::Words, "\"//example.com/:_authToken\" \"made-up\"\nyes true\n", "yes true\n");
}

#[test]
fn pip_and_git_keep_their_addresses() {
    expect(
        Format::Ini,
        "[global]\nextra-index-url =\n  https://made-up@example.com/a\n  https://example.com/b?k=made-up\n",
        "[global]\nextra-index-url =\n  https://example.com/a\n  https://example.com/b\n",
    );
    expect(
        Format::Ini,
        "[url \"https://x:made-up@example.com/\"]\n\tinsteadOf = ssh://git@example.com/\n\
         [http]\n\textraheader = Authorization: Bearer made-up\n[github]\n\ttoken = made-\\\nup\n",
        "[url \"https://example.com/\"]\n\tinsteadOf = ssh://git@example.com/\n[http]\n[github]\n",
    );
}

#[test]
fn gradle_keeps_every_name() {
    expect(
        Format::Properties,
        "repoUser=dev\nrepoPassword = made-up\norg.gradle.jvmargs=-Xmx2g -Dhttp.proxyPassword=made-up -Da=b\n",
        "repoUser=dev\nrepoPassword =hidden\norg.gradle.jvmargs=-Xmx2g -Da=b\n",
    );
}

#[test]
fn yaml_and_json_stay_well_formed() {
    expect(
        Format::Yaml,
        "npmRegistries:\n  \"//auth.example.com\":\n    npmAuthToken: >-\n      made-up\n    npmAuthIdent:\n      made-up\n\
         npmScopes: {a: {npmAuthToken: made-up}}\nBUNDLE_EXAMPLE__COM: \"a:made-up\"\nnodeLinker: pnp\n",
        "npmRegistries:\n  \"//auth.example.com\":\n    npmAuthToken: \"\"\n    npmAuthIdent: \"\"\n\
         npmScopes: \"\"\nBUNDLE_EXAMPLE__COM: \"\"\nnodeLinker: pnp\n",
    );
    expect(
        Format::Yaml,
        "{\n  \"auth\": {\n    \"A_TOKEN\": \"made-up\",\n    \"B\": \"c\"\n  }\n}\n",
        "{\n  \"auth\": {\n    \"A_TOKEN\": \"\",\n    \"B\": \"c\"\n  }\n}\n",
    );
}

#[test]
fn toml_loses_secrets_at_any_depth() {
    expect(
        Format::Toml,
        "[install]\nregistry = { url = \"https://example.com\", token = \"made-up\" }\n",
        "[install.registry]\nurl = \"https://example.com\"\n",
    );
}

#[test]
fn xml_keeps_its_shape() {
    expect(
        Format::Xml,
        "<s><!-- made-up --><id>a</id>\n<password><![CDATA[made-up]]></password><url>https://a:made-up@example.com</url>\
         <httpHeaders><name>Job</name><value>made-up</value></httpHeaders></s>",
        "<s><id>a</id>\n<password><![CDATA[hidden]]></password><url>https://example.com</url>\
         <httpHeaders><name>Job</name><value>hidden</value></httpHeaders></s>",
    );
    expect(
        Format::Xml,
        r#"<c><add value="made-up" key="ClearTextPassword"/><apikeys><add key="a" value="made-up"/></apikeys></c>"#,
        r#"<c><add value="hidden" key="ClearTextPassword"/><apikeys><add key="a" value="hidden"/></apikeys></c>"#,
    );
    expect(Format::Xml, "<a><b c=made-up>made-up</b></a>", "<a><b");
}

#[test]
fn ordinary_settings_hold_no_secret() {
    let git = "[user]\n\tname = Dev\n\tsigningkey = 0123456789ABCDEF0123456789ABCDEF01234567\n\
        [credential \"https://example.com\"]\n\thelper = !gh auth git-credential\n\
        [alias]\n\tlg = log --pretty=format:'%h %s' --date=short\n[url \"git@example.com:\"]\n\tinsteadOf = https://example.com/\n";
    let claude =
        "{\n  \"permissions\": {\n    \"allow\": [\n      \"Bash(gh auth:*)\"\n    ]\n  }\n}\n";
    let cargo = "[registry]\nglobal-credential-providers = [\"cargo:token\"]\n";
    for (format, text) in [(Format::Ini, git), (Format::Yaml, claude), (Format::Toml, cargo)] {
        assert!(!redacted(format, text).1, "{text}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_text_panics(text in "(key|://|[ :=#;\"'<>/@?,\\\\\né\u{a0}a-]){0,30}") {
        for format in [Format::Ini, Format::Words, Format::Properties, Format::Yaml, Format::Toml, Format::Xml] {
            redacted(format, &text);
        }
    }
}
