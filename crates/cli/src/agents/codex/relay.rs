//! `hedgerow codex-exec-server`: stands between Codex and Codex's own execution server.
//!
//! Both speak JSON-RPC, a message to a line.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{self, ExitCode};

use hedgerow::{Command, Error, Policy, Result, Stdio};
use serde_json::{Value, json};

use super::installation;
use super::requests::{Course, Requests};

const SERVING: [&str; 3] = ["exec-server", "--listen", "stdio"];
/// JSON-RPC's code for an invalid request, which Codex also gives to a denied one.
const REFUSED: i32 = -32600;

/// Run Codex's commands and patches confined; `init codex` makes Codex start this
#[derive(clap::Args)]
pub(crate) struct Relay {}

impl Relay {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        let mut server = process::Command::new(installation::executable()?)
            .args(SERVING)
            .stdin(process::Stdio::piped())
            .stdout(process::Stdio::piped())
            .spawn()
            .map_err(failed)?;
        let (Some(input), Some(output)) = (server.stdin.take(), server.stdout.take()) else {
            return Err(failed(io::ErrorKind::BrokenPipe.into()));
        };
        // Not waited for: it may be reading when the server ends. Its end closes the server's input.
        std::thread::Builder::new()
            .spawn(move || pass_requests(input).inspect_err(|error| crate::output::say(error)))
            .map_err(failed)?;
        for line in BufReader::new(output).lines() {
            send(io::stdout().lock(), &line.map_err(failed)?)?;
        }
        let status = server.wait().map_err(failed)?;
        Ok(if status.success() { ExitCode::SUCCESS } else { crate::FAILED.into() })
    }
}

fn pass_requests(mut server: impl Write) -> Result<()> {
    let mut requests = Requests::default();
    for line in io::stdin().lines() {
        let mut message: Value =
            serde_json::from_str(&line.map_err(failed)?).map_err(failed_json)?;
        let answer = match requests.course(&mut message) {
            Ok(Course::Forward) => {
                send(&mut server, &message)?;
                continue;
            }
            Ok(Course::Confine(policy)) => ask_confined_server(&policy, &message),
            Err(error) => Err(error),
        };
        let answer = answer.unwrap_or_else(|error| {
            let error = json!({ "code": REFUSED, "message": format!("hedgerow: {error}") });
            json!({ "id": message["id"], "error": error })
        });
        send(io::stdout().lock(), &answer)?;
    }
    Ok(())
}

/// Has a server of its own carry out `request` under `policy`, so that no link which a command
/// swaps meanwhile can lead it astray.
fn ask_confined_server(policy: &Policy, request: &Value) -> Result<Value> {
    let mut server = Command::new(policy, installation::executable()?)
        .args(SERVING)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let closed = || failed(io::ErrorKind::UnexpectedEof.into());
    let mut input = server.stdin.take().ok_or_else(closed)?;
    let mut output = BufReader::new(server.stdout.take().ok_or_else(closed)?).lines();
    let mut answer = || {
        serde_json::from_str(&output.next().ok_or_else(closed)?.map_err(failed)?)
            .map_err(failed_json)
    };
    let hello =
        json!({ "id": "hello", "method": "initialize", "params": { "clientName": "hedgerow" } });
    send(&mut input, &hello)?;
    answer()?;
    send(&mut input, &json!({ "method": "initialized", "params": {} }))?;
    send(&mut input, request)?;
    let answer = answer();
    // It ends by itself, so that the run is recorded as any other is.
    drop(input);
    server.wait().and(answer)
}

fn send(mut stream: impl Write, message: &impl ToString) -> Result<()> {
    let line = message.to_string() + "\n";
    stream.write_all(line.as_bytes()).and_then(|()| stream.flush()).map_err(failed)
}

fn failed(error: io::Error) -> Error {
    Error::system("talk to Codex's execution server", error)
}

fn failed_json(error: serde_json::Error) -> Error {
    failed(error.into())
}
