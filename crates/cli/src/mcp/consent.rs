//! Widening the policy for one command, which only the user can agree to.

use std::path::{Path, PathBuf};

use crate::options::keeping_last_slash;
use hedgerow::settings::{Folders, HostRule, Settings, expand_path, real_path};
use hedgerow::text::{digest, printable, shown};
use hedgerow::{Error, GitAccess, Result};
use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult,
    ElicitationAction, ElicitationSchema, InputRequest, InputRequiredResult, ServerRequest,
};
use rmcp::schemars::{self, JsonSchema};
use rmcp::service::RequestContext;
use serde::Deserialize;

/// The name of the question, and of its one field.
const ALLOW: &str = "allow";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(super) struct Widening {
    /// Paths to make writable, as with --write.
    write: Vec<PathBuf>,
    /// Hidden paths to make readable, as with --read.
    read: Vec<PathBuf>,
    /// Hosts to reach, each HOST[:PORT], as with --allow-host.
    hosts: Vec<String>,
    /// Ports of the user's machine to reach, as with --host-port.
    host_ports: Vec<u16>,
    /// Ports of the command's for the user's machine to reach, as with --publish.
    publish: Vec<u16>,
    /// Whether to let git commit, as with --git commit.
    git_commit: bool,
}

impl Widening {
    /// Adds itself to `flags`, and returns a line for each thing that it gives. Paths lose
    /// their links first, so that the user sees what would really be opened.
    pub(super) fn add_to(&self, flags: &mut Settings, workspace: &Path) -> Result<Vec<String>> {
        let folders = Folders::of_this_process()?;
        let mut lines = Vec::new();
        for (verb, asked, given) in [
            ("write to", &self.write, &mut flags.writable_roots),
            ("read", &self.read, &mut flags.read),
        ] {
            for path in asked {
                let real = real_path(&workspace.join(expand_path(path, false, &folders)?));
                let path = keeping_last_slash(real, path);
                lines.push(format!("{verb} {}", shown(&path)));
                given.push(path);
            }
        }
        for host in &self.hosts {
            let rule: HostRule = host.parse()?;
            lines.push(format!("connect to {rule}"));
            flags.network.allow.push(rule);
        }
        for (verb, asked, given) in [
            ("connect to this machine's port", &self.host_ports, &mut flags.network.host_ports),
            ("serve on this machine's port", &self.publish, &mut flags.network.publish),
        ] {
            lines.extend(asked.iter().map(|port| format!("{verb} {port}")));
            given.extend(asked);
        }
        if self.git_commit {
            lines.push("change git's commits and branches".to_owned());
            flags.git = flags.git.max(Some(GitAccess::Commit));
        }
        Ok(lines)
    }
}

/// What the user reads. The model's text comes last, where it cannot push the rest from view.
pub(super) fn question(gains: &[String], folder: &Path, command: &str) -> String {
    let gains: String = gains.iter().map(|gain| format!("  - {gain}\n")).collect();
    let (folder, command) = (shown(folder), printable(command));
    format!("Let one command also do this?\n{gains}In {folder}:\n  {command}")
}

pub(super) enum Consent {
    Given,
    /// The client is to ask the user, and then repeat the call with the answer.
    Pending(InputRequiredResult),
}

/// Puts `question` to the user. Anything but a clear yes is an error.
pub(super) async fn ask(
    question: String,
    call: &CallToolRequestParams,
    context: &RequestContext<RoleServer>,
) -> Result<Consent> {
    let elicitation = context.client_capabilities().and_then(|client| client.elicitation);
    if !elicitation.is_some_and(|modes| modes.supports_form()) {
        return Err(Error::refused(
            "this client cannot ask the user, so the command did not run",
            "tell the user the denial's remedy, which they can add to `hedgerow mcp`",
        ));
    }
    // Ties an answer to the question, which a link could change between two calls.
    let state = digest(question.as_bytes());
    let request = ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: question,
        requested_schema: ElicitationSchema::builder()
            .required_bool_with(ALLOW, |field| field.title("Allow this once").with_default(false))
            .build_unchecked(),
    });

    // Versions without a handshake let no server send requests.
    let answer = if context.protocol_version().is_none_or(|version| version.has_initialize()) {
        match context.peer.send_request(ServerRequest::ElicitRequest(request)).await {
            Ok(ClientResult::ElicitResult(answer)) => Some(answer),
            _ => None,
        }
    } else if call.request_state.as_ref() == Some(&state) {
        let answer = call.input_responses.as_ref().and_then(|answers| answers.get(ALLOW));
        answer.and_then(|answer| ElicitResult::deserialize(answer).ok())
    } else {
        let requests = [(ALLOW.to_owned(), InputRequest::Elicitation(request))].into();
        return Ok(Consent::Pending(InputRequiredResult::new(Some(requests), Some(state))));
    };
    match answer {
        Some(ElicitResult { action: ElicitationAction::Accept, content: Some(form), .. })
            if form[ALLOW] == true =>
        {
            Ok(Consent::Given)
        }
        _ => Err(Error::refused(
            "the user did not agree, so the command did not run",
            "do without that access",
        )),
    }
}
