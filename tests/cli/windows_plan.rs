//! `plan` for the Windows back ends, from this system.

use serde_json::Value;

use crate::home::Home;

const PROXY: &str = "http://hedgerow:<password>@127.0.0.1:<port>";

struct Plan(Value);

impl Plan {
    /// `command` ends with the options.
    fn of(command: &str) -> Self {
        let home = Home::new();
        home.ok("mkdir -p .git/objects .git/refs ~/.ssh; touch .env .git/HEAD .git/config");
        Self(serde_json::from_str(&home.ok(&format!("{command} --json"))).unwrap())
    }

    fn steps(&self) -> impl Iterator<Item = (&str, &str)> {
        let steps = self.0["steps"].as_array().unwrap().iter();
        steps.map(|step| (step["kind"].as_str().unwrap(), step["detail"].as_str().unwrap()))
    }

    fn details(&self, kind: &str) -> Vec<&str> {
        self.steps().filter(|step| step.0 == kind).map(|step| step.1).collect()
    }

    fn restricting(&self) -> Vec<&str> {
        self.details("sid").into_iter().map(first_word).collect()
    }

    /// The SDDL under one path's step, with `RULE` for a SID that restricts the token.
    fn entries(&self, kind: &str, path: &str) -> String {
        let below = self.steps().skip_while(|step| (step.0, first_word(step.1)) != (kind, path));
        let entries = below.skip(1).take_while(|step| step.0 == "ace");
        let sddl: String = entries.map(|step| first_word(step.1)).collect();
        let named = self.restricting().iter().fold(sddl, |sddl, sid| sddl.replace(sid, "RULE"));
        named.replace("S-1-5-21-1-2-3-1001", "USER").replace("S-1-5-21-1-2-3-1002", "GROUP")
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.0["environment"]["set"][name].as_str()
    }

    /// Those that the plan adds to the first `inherited` ones.
    fn git_settings(&self, inherited: u32) -> Vec<[&str; 2]> {
        let part = |name, index| self.variable(&format!("GIT_CONFIG_{name}_{index}")).unwrap();
        let count = self.variable("GIT_CONFIG_COUNT").unwrap().parse().unwrap();
        (inherited..count).map(|index| [part("KEY", index), part("VALUE", index)]).collect()
    }

    fn levels(&self) -> [&str; 4] {
        ["writes", "protected", "hidden", "network"]
            .map(|name| self.0["guarantees"][name]["level"].as_str().unwrap())
    }
}

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap()
}

#[test]
fn unelevated_has_the_token_the_entries_and_honest_levels() {
    let plan = Plan::of("hedgerow plan --backend unelevated");
    assert_eq!(plan.entries("write", "~/ws"), "(A;;0x1201bf;;;RULE)(A;OICIIO;0x1301bf;;;RULE)");
    assert_eq!(plan.entries("pin", "~/ws"), "(D;;0x10000;;;RULE)(D;;0x40;;;USER)");
    assert_eq!(plan.entries("protect", "~/ws/.git"), "(D;OICI;0xd0156;;;RULE)(D;CI;0x40;;;USER)");
    assert!(plan.details("watch").iter().any(|line| line.starts_with("~/ws/.claude is absent")));
    assert!(plan.restricting().contains(&"S-1-1-0"));
    assert!(!plan.restricting().contains(&"S-1-5-21-1-2-3-1001"));
    assert!(plan.details("account").is_empty() && plan.details("hide").is_empty());
    assert_eq!(plan.levels(), ["partial", "partial", "none", "advisory"]);

    let commit = Plan::of("hedgerow plan --backend unelevated --git commit");
    assert_eq!(commit.details("protect"), ["~/ws/.git/config"]);
    let read_only = Plan::of("hedgerow plan --backend unelevated --mode read-only");
    assert!(read_only.details("write").iter().all(|path| path.starts_with("~/.cache/hedgerow/")));
    let full = Plan::of("hedgerow plan --backend unelevated --mode danger-full-access");
    assert!(full.details("ace").is_empty() && full.details("token").is_empty());
}

#[test]
fn unelevated_discourages_the_network_unless_it_is_on() {
    let plan = Plan::of("PathExt='.EXE;.cmd;.PS1' hedgerow plan --backend unelevated");
    for name in ["HTTPS_PROXY", "ALL_PROXY", "GIT_HTTPS_PROXY"] {
        assert_eq!(plan.variable(name), Some(PROXY));
    }
    assert!(plan.variable("NO_PROXY").unwrap().starts_with("localhost,127.0.0.1,::1"));
    assert_eq!(plan.variable("GIT_SSH_COMMAND"), Some("cmd /c exit 1"));
    assert!(plan.variable("PATH").unwrap().starts_with("~/.local/state/hedgerow/denybin;"));
    assert_eq!(plan.variable("PathExt"), Some(".CMD;.EXE;.PS1"));
    assert_eq!(plan.git_settings(0), [["http.sslBackend", "openssl"]]);

    for (options, proxy) in [("--allow-host example.com", Some(PROXY)), ("--net on", None)] {
        let plan = Plan::of(&format!("hedgerow plan --backend unelevated {options}"));
        assert_eq!((plan.variable("HTTPS_PROXY"), plan.variable("PATH")), (proxy, None));
    }
}

#[test]
fn elevated_adds_the_account_the_filters_and_hiding() {
    let inherited = "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.pager GIT_CONFIG_VALUE_0=cat";
    let options = "--hide .env --host-port 5432 --env GIT_CONFIG_KEY_0";
    let plan = Plan::of(&format!("{inherited} hedgerow plan --backend elevated {options}"));
    let shared = "(A;OICI;0x1301bf;;;GROUP)(A;OICI;0x120080;;;OW)(A;OICI;0x1e0080;;;USER)";
    assert!(plan.entries("write", "~/ws").ends_with(shared));
    assert_eq!(plan.entries("hide", "~/ws/.env"), "(D;;0x29;;;GROUP)");
    assert_eq!(plan.entries("hide", "~/.ssh"), "(D;OICI;0x29;;;GROUP)");
    assert_eq!(plan.entries("pass", "~"), "(A;;0x1200a9;;;GROUP)");
    assert!(plan.details("account")[0].ends_with("offline account, S-1-5-21-1-2-3-1003"));
    assert!(plan.restricting().contains(&"S-1-5-21-1-2-3-1003"));
    assert_eq!(plan.details("filter").len(), 10);
    assert!(plan.details("note").iter().any(|note| note.contains("hedgerow setup --port 5432")));
    assert!(plan.git_settings(1).contains(&["safe.directory", "~/ws"]));
    assert_eq!((plan.variable("GIT_CONFIG_KEY_0"), plan.variable("PATH")), (None, None));
    assert_eq!(plan.levels(), ["partial"; 4]);

    let online = Plan::of("hedgerow plan --backend elevated --net on");
    assert!(online.details("account")[0].contains("online") && online.details("filter").is_empty());
}

#[test]
fn the_text_says_what_each_entry_means() {
    let text = Home::new().ok("mkdir .git; hedgerow plan --backend elevated");
    let mut lines = text.lines().skip_while(|line| *line != "  protect        ~/ws/.git").skip(1);
    for ending in [
        "this policy may not change it or its content",
        "the accounts may not use delete-child on it or its folders",
    ] {
        assert!(lines.next().unwrap().ends_with(ending), "{text}");
    }
}

#[test]
fn what_a_run_would_refuse_a_plan_refuses() {
    let home = Home::new();
    home.refuses("hedgerow plan --backend unelevated --hide .env", "hedgerow setup");
    home.refuses("hedgerow plan --backend unelevated --strict", "network is advisory");
    home.refuses("hedgerow plan --backend elevated --write ~", "other programs");
    home.refuses("hedgerow run --backend elevated true", "hedgerow plan --backend elevated");
}
