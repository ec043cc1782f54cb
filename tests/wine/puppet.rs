//! This same executable as the confined command, or as a program that embeds Hedgerow.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::net::TcpStream;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio, exit};
use std::time::Duration;

use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS,
};

use crate::sandbox::Sandbox;
use crate::{console, machine, win32};

pub(crate) const FLAG: &str = "--puppet";
/// Longer than any test waits, and short enough to clear up after one that fails.
const LIFETIME: Duration = Duration::from_secs(150);

pub(crate) fn program() -> PathBuf {
    env::current_exe().unwrap()
}

pub(crate) fn arguments(words: &[&str]) -> Vec<OsString> {
    [FLAG].iter().chain(words).map(OsString::from).collect()
}

pub(crate) extern "C" fn act_if_asked() {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let words: Vec<&str> = arguments.iter().map(|word| word.to_str().unwrap_or("")).collect();
    let [FLAG, ref words @ ..] = words[..] else { return };
    match *words {
        ["arguments", ..] => {
            let units = arguments[2..].iter().map(|word| word.encode_wide().collect());
            println!("{}", serde_json::json!(units.collect::<Vec<Vec<u16>>>()));
        }
        ["name"] => print!("{}", program().file_name().unwrap().display()),
        ["variables"] => env::vars().for_each(|(name, value)| println!("{name}={value}")),
        ["write", ref paths @ ..] => {
            paths.iter().for_each(|path| fs::write(path, "written").unwrap())
        }
        ["write-to-handle", number] => {
            win32::file_numbered(number.parse().unwrap()).map(|mut file| file.write_all(b"leak"));
        }
        ["exit", code] => exit(code.parse::<u32>().unwrap().cast_signed()),
        ["tee"] => tee(),
        ["sleep"] => std::thread::sleep(LIFETIME),
        ["count"] => count(),
        ["family"] => family(),
        ["fetch", url] => fetch(url),
        ["await-interrupt"] => {
            win32::exit_on_interrupt();
            File::create("ready").unwrap();
            std::thread::sleep(LIFETIME);
        }
        ["press", keys] => win32::Console::open().type_in(keys),
        ["greet"] => {
            // Wine 8 gives the client of a pseudo-console no standard handles.
            if env::var_os(machine::DOUBLES).is_some() {
                win32::Console::open().become_standard();
            }
            assert!(io::stdin().is_terminal() && io::stdout().is_terminal());
            File::create("ready").unwrap();
            println!("Hello,{}!", io::stdin().lines().next().unwrap().unwrap());
        }
        ["embed", backend, ref words @ ..] => {
            let launched = Sandbox::here(backend).start_puppet(words, Default::default());
            let ending = launched.and_then(|launched| launched.tree.wait());
            exit(
                ending
                    .inspect_err(|error| eprintln!("{error}"))
                    .map_or(125, |e| e.exit_code.unwrap()),
            );
        }
        ["at-console", backend, ref words @ ..] => console::act(&Sandbox::here(backend), words),
        _ => panic!("no such act: {words:?}"),
    }
    io::stdout().flush().unwrap();
    exit(0);
}

fn tee() {
    let mut chunk = vec![0; 1 << 20];
    while let count @ 1.. = io::stdin().read(&mut chunk).unwrap() {
        io::stdout().write_all(&chunk[..count]).unwrap();
        io::stdout().flush().unwrap();
        io::stderr().write_all(&chunk[..count]).unwrap();
    }
}

/// Makes the file `count` grow.
fn count() {
    let mut file = File::create("count").unwrap();
    for _ in 0..LIFETIME.as_millis() / 5 {
        file.write_all(b".").unwrap();
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Starts a child as far away as Windows allows, names both, and ends with its own input.
#[allow(clippy::zombie_processes, reason = "the child is meant to outlive this process")]
fn family() {
    let start = |flags| {
        let mut child = Command::new(program());
        child.args(arguments(&["sleep"])).stdin(Stdio::null()).stdout(Stdio::null());
        child.stderr(Stdio::null()).creation_flags(flags).spawn()
    };
    let apart = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
    let child = start(apart | CREATE_BREAKAWAY_FROM_JOB).or_else(|_| start(apart)).unwrap();
    println!("{} {}", std::process::id(), child.id());
    io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
}

/// Prints what the proxy in `HTTP_PROXY` answers.
fn fetch(url: &str) {
    use base64::prelude::*;
    let proxy = env::var("HTTP_PROXY").unwrap();
    let (secret, address) = proxy.trim_start_matches("http://").split_once('@').unwrap();
    let (mut connection, secret) =
        (TcpStream::connect(address).unwrap(), BASE64_STANDARD.encode(secret));
    write!(connection, "GET {url} HTTP/1.0\r\nProxy-Authorization: Basic {secret}\r\n\r\n")
        .unwrap();
    io::copy(&mut connection, &mut io::stdout()).unwrap();
}
