//! Finding the program, and the paths that it starts from and in.

use std::fs;
use std::path::PathBuf;

use hedgerow::Backend;
use hedgerow_policy::Use;
use hedgerow_testkit::skip;

use crate::sandbox::Sandbox;
use crate::{puppet, win32};

on_both_back_ends!(
    path_and_pathext_choose_the_program,
    what_cannot_start_gets_its_code_and_remedy,
    a_workspace_may_be_spelled_in_any_case_and_script,
    short_names_mean_the_same_files,
    a_program_may_have_a_long_path,
    msys_programs_need_the_elevated_back_end,
);

fn place_puppet(sandbox: &Sandbox, name: &str) -> PathBuf {
    let path = sandbox.path(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::copy(puppet::program(), &path).unwrap();
    path
}

fn search(sandbox: &mut Sandbox, folders: &[&str]) {
    let path = std::env::join_paths(folders.iter().map(|folder| sandbox.path(folder)));
    sandbox.set_variable("Path", path.unwrap());
}

fn path_and_pathext_choose_the_program(mut sandbox: Sandbox) {
    place_puppet(&sandbox, r"a;b\Tool.1.exe");
    fs::create_dir(sandbox.path("first")).unwrap();
    fs::write(sandbox.path(r"first\tool.1.bat"), "@echo script").unwrap();
    // As npm leaves one, for sh.
    fs::write(sandbox.path(r"first\other"), "#!/bin/sh").unwrap();
    fs::write(sandbox.path(r"first\other.cmd"), "@echo other").unwrap();
    search(&mut sandbox, &["absent", "first", "a;b"]);
    let name = |sandbox: &Sandbox, program| sandbox.ask(program, &["name"]).trim().to_lowercase();

    assert_eq!(name(&sandbox, "TOOL.1"), "script");
    assert_eq!(name(&sandbox, "other"), "other");
    assert_eq!(name(&sandbox, "tool.1.EXE"), "tool.1.exe");
    assert_eq!(name(&sandbox, "./a;b/tool.1"), "tool.1.exe");
    sandbox.set_variable("PathExt", ".EXE");
    assert_eq!(name(&sandbox, "tool.1"), "tool.1.exe");
}

fn what_cannot_start_gets_its_code_and_remedy(mut sandbox: Sandbox) {
    for name in ["here.exe", "script.ps1", r"WindowsApps\python.exe"] {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        fs::write(sandbox.path(name), "this is no program").unwrap();
    }
    search(&mut sandbox, &["WindowsApps"]);
    for (program, code, remedy) in [
        ("absent", 127, "PATH"),
        ("here", 127, r".\here"),
        ("python", 127, "Microsoft Store"),
        (r".\script.ps1", 126, "interpreter"),
        (r".\here", 126, "kind of machine"),
    ] {
        let error = sandbox.run(program, Vec::new()).unwrap_err();
        assert!(error.exit_code() == code && error.remedy().contains(remedy), "{program}: {error}");
    }
}

fn a_workspace_may_be_spelled_in_any_case_and_script(mut sandbox: Sandbox) {
    let workspace = sandbox.path("Grüße 世界 & 100%");
    fs::create_dir(&workspace).unwrap();
    sandbox.sources.workspace =
        workspace.to_str().unwrap().replace('\\', "/").to_ascii_uppercase().into();
    sandbox.ask(puppet::program(), &["write", "naïve.txt"]);
    assert!(workspace.join("naïve.txt").exists());
}

fn short_names_mean_the_same_files(mut sandbox: Sandbox) {
    let long = sandbox.path("a workspace with a long name");
    fs::create_dir_all(long.join("some protected folder")).unwrap();
    let short = win32::short_path(&long.join("some protected folder"));
    if !short.to_string_lossy().contains('~') {
        return skip("this drive keeps no short names");
    }
    sandbox.sources.workspace = short.parent().unwrap().into();
    sandbox.sources.flags.protect.push(short);
    let policy = sandbox.sources.resolve().unwrap();
    assert_eq!(policy.workspace, long);
    assert!(!policy.paths.allows(Use::Modify, &long.join(r"some protected folder\file")));
    sandbox.ask(puppet::program(), &["write", "made"]);
    assert!(long.join("made").exists());
}

fn a_program_may_have_a_long_path(sandbox: Sandbox) {
    let folders = format!(r"{}\", "long".repeat(20)).repeat(4);
    let program = place_puppet(&sandbox, &format!("{folders}far.exe"));
    assert_eq!(sandbox.ask(program, &["name"]), "far.exe");
}

#[test]
fn without_setup_ssh_is_a_failing_stub_until_a_host_is_allowed() {
    let Some(mut sandbox) = Sandbox::new(Backend::Unelevated) else { return };
    place_puppet(&sandbox, r"bin\ssh.exe");
    search(&mut sandbox, &["bin"]);
    let (code, said) = sandbox.run("ssh", puppet::arguments(&["name"])).unwrap();
    assert!(code == 255 && said.contains("--allow-host"), "{code}: {said}");

    sandbox.sources.flags.network.allow.push("example.com".parse().unwrap());
    assert_eq!(sandbox.ask("ssh", &["name"]), "ssh.exe");
}

fn msys_programs_need_the_elevated_back_end(sandbox: Sandbox) {
    // The puppet holds the runtime's name, as a program that imports it does.
    let shells =
        [r"Git\bin\bash.exe", r"Git\usr\bin\bash.exe"].map(|at| place_puppet(&sandbox, at));
    assert_eq!(sandbox.ask(&shells[0], &["name"]), "bash.exe");
    fs::write(sandbox.path(r"Git\usr\bin\msys-2.0.dll"), "").unwrap();
    for shell in shells {
        match (sandbox.run(shell, puppet::arguments(&["name"])), sandbox.sources.flags.backend) {
            (Err(refusal), Some(Backend::Unelevated)) => {
                assert!(
                    refusal.exit_code() == 125 && refusal.reason().contains("MSYS"),
                    "{refusal}"
                )
            }
            (ran, backend) => assert_eq!((ran.unwrap().0, backend), (0, Some(Backend::Elevated))),
        }
    }
    fs::write(sandbox.path(r"Git\usr\bin\native.cmd"), "@echo ok").unwrap();
    assert_eq!(sandbox.ask(r"Git\usr\bin\native", &[]).trim(), "ok");
}
