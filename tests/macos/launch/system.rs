//! What `sandbox-exec` is given, and what happens when it or `log` fails.

use std::fs;
use std::path::Path;

use hedgerow_backend::Backend as _;
use hedgerow_policy::{Access, ErrorKind, Mode, Settings};
use hedgerow_testkit::with;

use crate::fixture::{Mac, exited, on_a_mac};

fn arguments(mac: &Mac) -> Vec<String> {
    let all = fs::read_to_string(mac.stand_in.path("sandbox-exec.arguments")).unwrap();
    all.split_terminator('\0').map(str::to_owned).collect()
}

#[test]
fn the_profile_is_a_hidden_file_that_names_no_path_and_is_gone_at_the_start() {
    on_a_mac(|mac| {
        let request = mac.request("true");
        let rules = request.description.policy.paths.clone();
        mac.run(request);
        let arguments = arguments(mac);
        let [option, file, parameters @ .., separator, _starter] = &arguments[..] else {
            unreachable!("{arguments:?}")
        };
        assert_eq!([option, separator], ["-f", "--"]);
        assert_eq!(rules.access(file.as_ref()), Access::Hidden);
        assert!(!Path::new(file).exists());

        let home = mac.home.path("");
        let home = home.to_str().unwrap();
        assert!(parameters.iter().all(|parameter| parameter.starts_with("-DP")));
        assert!(parameters.iter().any(|parameter| parameter.ends_with(home)));
        assert!(parameters.iter().any(|parameter| parameter.ends_with("=said")), "the output");
        let profile = fs::read_to_string(mac.stand_in.path("sandbox-exec.profile")).unwrap();
        assert!(profile.contains("(deny default") && !profile.contains(home));
    });
}

#[test]
fn a_failure_of_sandbox_exec_runs_nothing_and_says_why() {
    on_a_mac(|mac| {
        let attempt = || mac.launch(mac.request("echo ran")).err().unwrap();
        for (complaint, kind, reason) in [
            ("sandbox_apply: Operation not permitted", ErrorKind::Refused, "already in a sandbox"),
            ("data object length 70000 exceeds maximum", ErrorKind::System, "length 70000"),
        ] {
            let script = format!("echo 'sandbox-exec: {complaint}' >&2; exit 65");
            mac.stand_in.script("sandbox-exec", &script).unwrap();
            let error = attempt();
            assert!(error.kind() == kind && error.reason().contains(reason), "{error}");
        }
        mac.stand_in.script("sandbox-exec", "exit 0").unwrap();
        assert_eq!(attempt().exit_code(), 125);
        fs::remove_file(mac.stand_in.path("sandbox-exec")).unwrap();
        assert!(attempt().reason().contains("sandbox-exec: No such file"));
        assert_eq!(mac.said(), "");
    });
}

#[test]
fn full_access_needs_a_profile_only_for_the_limits_that_are_named() {
    on_a_mac(|mac| {
        for hide in [vec![], vec![".env".into()]] {
            let is_limited = !hide.is_empty();
            let mut request = mac.request("true");
            let mode = Some(Mode::DangerFullAccess);
            request.description.policy =
                mac.policy(with!(Settings::default(), mode = mode, hide = hide));
            assert_eq!(mac.run(request), exited(0));
            assert_eq!(mac.stand_in.path("sandbox-exec.profile").exists(), is_limited);
        }
    });
}

#[test]
fn the_workspace_gets_its_own_part_of_the_shared_temp_and_cache() {
    on_a_mac(|mac| {
        fs::create_dir_all(mac.stand_in.path("T/another-programs")).unwrap();
        let request = mac.request("printf %s $DIRHELPER_USER_DIR_SUFFIX");
        let folders = request.description.policy.folders.clone();
        mac.run(request);
        let suffix = mac.said();
        let own = ["T", "C"].map(|shared| mac.stand_in.path(shared).join(&suffix));
        assert_eq!(mac.backend().uninstall(&folders, true, &|_| {}).unwrap(), own);
        assert!(arguments(mac).iter().any(|parameter| parameter.ends_with(&suffix)));
    });
}

#[test]
fn doctor_names_what_is_missing() {
    let mac = Mac::new();
    let troubles = || -> Vec<_> {
        let findings = mac.backend().findings(&mac.policy(Default::default())).unwrap().into_iter();
        findings.filter(|found| found.remedy.is_some()).map(|found| found.detail).collect()
    };
    mac.stand_in.script("log", "exit 0").unwrap();
    assert!(troubles().is_empty());
    mac.stand_in.script("log", "echo 'log: Must be admin' >&2; exit 77").unwrap();
    fs::remove_file(mac.stand_in.path("sandbox-exec")).unwrap();
    assert!(matches!(&troubles()[..], [a, b] if a.contains("missing") && b.contains("be admin")));
}
