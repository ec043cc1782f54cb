//! Denials, from a stand-in for `log` that prints entries in the kernel's form.

use std::fs;

use hedgerow_policy::{Action, DenialLog};

use crate::fixture::{Mac, eventually, exited, on_a_mac, state_of};

/// Prints the file named after its subcommand, with the run's tag from its predicate.
const LOG: &str = r#"
echo $$ >"$0.$1.process"
for predicate; do :; done
tag=${predicate%\"} tag=${tag##*\"}
echo "Filtering the log data using \"$predicate\""
sed "s/TAG/$tag/" "$0.$1"
[ "$1" = show ] || exec sleep 60
"#;

fn log_holds(mac: &Mac, streamed: &[&str], stored: &[&str]) {
    mac.stand_in.script("log", LOG).unwrap();
    for (name, messages) in [("log.stream", streamed), ("log.show", stored)] {
        let entry = |message: &&str| {
            let message = message.replace('~', mac.home.path("").to_str().unwrap());
            format!("{}\n", serde_json::json!({ "eventMessage": message, "processID": 0 }))
        };
        fs::write(mac.stand_in.path(name), messages.iter().map(entry).collect::<String>()).unwrap();
    }
}

fn seen(mac: &Mac, log: &DenialLog) -> Vec<(Action, String, String, u64)> {
    let short = |text: String| text.replace(mac.home.path("").to_str().unwrap(), "~");
    let all = log.snapshot().0.into_iter();
    let gist = |remedy: String| short(remedy).split(':').next().unwrap().to_owned();
    all.map(|denial| (denial.action, short(denial.target), gist(denial.remedy), denial.count))
        .collect()
}

const OUTSIDE: &str = "Sandbox: touch(42) deny(1) file-write-create ~/new\nTAG";
const SECRET: &str = "Sandbox: cat(42) deny(1) file-read-data ~/.ssh/key\nTAG";

#[test]
fn this_runs_entries_become_denials_while_it_runs() {
    on_a_mac(|mac| {
        let streamed = [
            "Sandbox: cat(9) deny(1) file-read-data ~/.aws/other-run\nhedgerow-0",
            "Sandbox: sh(42) deny(1) mach-lookup com.apple.diagnosticd\nTAG",
            "Sandbox: sh(42) deny(1) network-outbound /private/var/run/syslog\nTAG",
            "not a report\nTAG",
            OUTSIDE,
            "3 duplicate reports for Sandbox: touch(42) deny(1) file-write-create ~/new\nTAG",
            "Sandbox: a (b)(42) deny(1) file-read-data ~/.ssh/a b\nc\nTAG",
            "Sandbox: ln(42) deny(1) forbidden-link-priv<file-write*> ~/ws/.git ~/ws/link\nTAG",
            "Sandbox: curl(42) deny(1) network-outbound remote:*:443\nTAG",
            "Sandbox: docker(42) deny(1) network-outbound ~/db.sock\nTAG",
        ];
        let expected = [
            (Action::Write, "~/new", "none is safe", 4),
            (Action::Read, "~/.ssh/a b\nc", "none is safe", 1),
            (Action::Write, "~/ws/.git", "none is safe", 1),
            (Action::Connect, "*:443", "none is safe", 1),
            (Action::Connect, "~/db.sock", "--allow-socket ~/db.sock", 1),
        ]
        .map(|(action, target, remedy, count)| (action, target.into(), remedy.into(), count));
        log_holds(mac, &streamed, &[]);
        let request = mac.request("exec sleep 60");
        let log = request.denials.clone();
        let tree = mac.launch(request).unwrap().tree;
        eventually(|| seen(mac, &log).len() >= expected.len());
        tree.kill();
        tree.wait().unwrap();
        assert_eq!(seen(mac, &log), expected);
        let stream = fs::read_to_string(mac.stand_in.path("log.stream.process")).unwrap();
        assert_eq!(state_of(stream.trim()), None);
    });
}

#[test]
fn only_a_failure_waits_for_the_stored_log_and_nothing_counts_twice() {
    on_a_mac(|mac| {
        log_holds(mac, &[OUTSIDE], &[OUTSIDE, SECRET]);
        for (ending, has_failed) in [
            ("exit 0", false),
            ("kill -TERM $$", false),
            ("exit 1", true),
            ("ulimit -c 0; kill -ABRT $$", true),
        ] {
            let (its_input, input) = std::io::pipe().unwrap();
            let mut request = mac.request(&format!("cat; {ending}"));
            request.streams[0] = crate::fixture::file(its_input);
            let log = request.denials.clone();
            let tree = mac.launch(request).unwrap().tree;
            eventually(|| !seen(mac, &log).is_empty());
            drop(input);
            tree.wait().unwrap();
            let counts: Vec<_> = seen(mac, &log).into_iter().map(|denial| denial.3).collect();
            assert_eq!(counts, vec![1; 1 + usize::from(has_failed)], "{ending}");
            assert_eq!(mac.stand_in.path("log.show.process").exists(), has_failed, "{ending}");
        }
    });
}

#[test]
fn a_log_that_refuses_or_hangs_changes_no_ending() {
    on_a_mac(|mac| {
        for log in ["echo 'log: Must be admin' >&2; exit 77", "exec sleep 600"] {
            mac.stand_in.script("log", log).unwrap();
            assert_eq!((mac.run(mac.request("exit 3")), mac.said()), (exited(3), String::new()));
        }
    });
}
