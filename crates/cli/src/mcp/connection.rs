//! The client's messages on standard input and the answers on standard output, one to a line.
//!
//! The protocol library's own transport drops a line that it cannot parse, which leaves the client
//! waiting for an answer.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorCode, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

const LONGEST_LINE: usize = 16 << 20;

pub(super) struct Connection {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    /// Until this is set, the library ends the session on any message but a request.
    pub(super) is_established: Arc<AtomicBool>,
}

impl Connection {
    pub(super) fn open() -> io::Result<Self> {
        let (sender, messages) = mpsc::channel(1);
        std::thread::Builder::new().spawn(move || read_messages(&sender))?;
        Ok(Self { messages, is_established: Arc::default() })
    }
}

impl Transport<RoleServer> for Connection {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let writing = tokio::task::spawn_blocking(move || write(&message));
        async { writing.await? }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let message = self.messages.recv().await?;
            if matches!(message, ClientJsonRpcMessage::Request(_))
                || self.is_established.load(Ordering::Relaxed)
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn read_messages(messages: &mpsc::Sender<ClientJsonRpcMessage>) -> io::Result<()> {
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        let parsed = if line.len() == LONGEST_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            Err(refusal(
                &line,
                ErrorCode::INVALID_REQUEST,
                "the message reaches the limit of 16 MiB",
            ))
        } else {
            parse(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line))
        };
        match parsed {
            Ok(Some(message)) => messages.blocking_send(message).map_err(io::Error::other)?,
            Ok(None) => {}
            Err(answer) => write(&answer)?,
        }
    }
}

/// The message on `line`, or else the answer to it if it is owed one.
fn parse(line: &[u8]) -> Result<Option<ClientJsonRpcMessage>, Value> {
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let value: Value = serde_json::from_slice(line)
        .map_err(|error| refusal(line, ErrorCode::PARSE_ERROR, &format!("not JSON: {error}")))?;
    let has = |field| value.get(field).is_some();
    let is_notification = value["method"].is_string() && !has("id");
    let is_answer = !has("method") && (has("result") || has("error"));
    match serde_json::from_slice(line) {
        Ok(request @ ClientJsonRpcMessage::Request(_)) => Ok(Some(request)),
        other if is_notification || is_answer => Ok(other.ok()),
        _ => Err(refusal(
            line,
            ErrorCode::INVALID_REQUEST,
            "a request is an object with \"jsonrpc\": \"2.0\", an `id` that is text or a whole \
             number, a `method` and, if any, `params` as an object",
        )),
    }
}

/// An error, with the request's id if that comes before whatever is wrong with `line`.
fn refusal(line: &[u8], code: ErrorCode, message: &str) -> Value {
    let mut id = Value::Null;
    let _ = serde::Deserializer::deserialize_map(
        &mut serde_json::Deserializer::from_slice(line),
        IdFinder(&mut id),
    );
    let id = Some(id).filter(|id| id.is_string() || id.is_number());
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

struct IdFinder<'a>(&'a mut Value);

impl<'de> serde::de::Visitor<'de> for IdFinder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if name == "id" {
                return fields.next_value().map(|id| *self.0 = id);
            }
            fields.next_value::<serde::de::IgnoredAny>()?;
        }
        Ok(())
    }
}

fn write(message: &impl Serialize) -> io::Result<()> {
    let line = serde_json::to_string(message)? + "\n";
    let mut output = io::stdout().lock();
    output.write_all(line.as_bytes()).and_then(|()| output.flush())
}
