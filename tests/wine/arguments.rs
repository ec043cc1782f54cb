//! Arguments and variables arrive as they were given.

use std::ffi::OsString;
use std::fs;
use std::os::windows::ffi::OsStringExt;
use std::path::Path;

use crate::puppet;
use crate::sandbox::Sandbox;

on_both_back_ends!(
    generated_arguments_reach_a_program,
    generated_arguments_reach_a_script,
    variables_arrive_whatever_their_case,
);

/// Five lists of words, each made of a few of `pieces`.
fn generated(pieces: &[Vec<u16>]) -> Vec<Vec<Vec<u16>>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut word = || {
        let chosen = (0..random.usize(..6)).flat_map(|_| random.choice(pieces).unwrap().clone());
        chosen.collect()
    };
    (0..5).map(|_| (0..100).map(|_| word()).collect()).collect()
}

fn pieces(more: &[&str]) -> Vec<Vec<u16>> {
    let characters = r#"a-/ \\\"""'&|<>^()!,;=*?~$`@#é世🌿"#.chars().map(String::from);
    let pieces = characters.chain(more.iter().map(|&piece| piece.to_owned()));
    pieces.map(|piece| piece.encode_utf16().collect()).collect()
}

fn all_arrive(sandbox: &Sandbox, program: &Path, first: &[OsString], pieces: &[Vec<u16>]) {
    for words in generated(pieces) {
        let given = first.iter().cloned().chain(words.iter().map(|word| OsString::from_wide(word)));
        let (code, said) = sandbox.run(program, given.collect()).unwrap();
        let arrived: Vec<Vec<u16>> =
            serde_json::from_str(&said).unwrap_or_else(|_| panic!("{said}"));
        for (arrived, word) in arrived.iter().zip(&words) {
            assert_eq!(OsString::from_wide(arrived), OsString::from_wide(word));
        }
        assert_eq!((code, arrived.len()), (0, words.len()));
    }
}

fn generated_arguments_reach_a_program(sandbox: Sandbox) {
    let mut pieces = pieces(&["\t", "\n", "\r", "\x0b", "%", "%PATH%"]);
    pieces.push(vec![0xD800]);
    all_arrive(&sandbox, &puppet::program(), &puppet::arguments(&["arguments"]), &pieces);
}

/// Wine 8 mishandles `%`, so that is tested by the line that it makes.
fn generated_arguments_reach_a_script(sandbox: Sandbox) {
    let script = sandbox.path("pass it (on) & so.cmd");
    let (program, flag) = (puppet::program(), puppet::FLAG);
    fs::write(&script, format!("@\"{}\" {flag} arguments %*\r\n", program.display())).unwrap();
    all_arrive(&sandbox, &script, &[], &pieces(&["\t", "!PATH!", "&exit 9&"]));

    let refusal = sandbox.run(&script, vec!["a\r\nexit 9".into()]).unwrap_err();
    assert_eq!(refusal.exit_code(), 126);
}

fn variables_arrive_whatever_their_case(mut sandbox: Sandbox) {
    sandbox.set_variable("Grüße", "世界 = 🌿");
    sandbox.set_variable("Deploy_Token", "made up");
    sandbox.set_variable("Colour", "old");
    sandbox.sources.flags.env.set.insert("COLOUR".into(), "new".into());
    let said = sandbox.ask(puppet::program(), &["variables"]);
    let values = |name: &str| -> Vec<&str> {
        let pairs = said.lines().filter_map(|line| line.split_once('='));
        pairs.filter(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, v)| v).collect()
    };
    assert_eq!(values("Grüße"), ["世界 = 🌿"]);
    assert_eq!(values("Colour"), ["new"]);
    assert_eq!(values("Deploy_Token"), [""; 0]);
    assert_eq!(values("HEDGEROW"), [sandbox.sources.flags.backend.unwrap().to_string()]);
}
