//! What was withheld from a command without any call being refused.

use serde::{Deserialize, Serialize};

use crate::text::{printable, shell_word};
use crate::{Denial, Weight};

/// How many names a message gives before it only counts.
const MOST_NAMED: usize = 5;

/// Something that may explain how a run ended, with the way to deal with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hint {
    /// What it is about.
    pub kind: HintKind,
    /// The paths, variables or programs concerned. The command may have chosen them: escape them.
    pub names: Vec<String>,
    /// One sentence or two, safe to print on a terminal.
    pub message: String,
}

/// What a [`Hint`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HintKind {
    /// The command succeeded, but could not change protected files of the project's.
    UnfinishedWork,
    /// The command failed, and was not given variables that look like credentials.
    DroppedVariables,
    /// Processes were still running when the command ended, and were ended with it.
    EndedProcesses,
    /// The command failed, and may have needed a graphics or compute device.
    Gpu,
}

/// What one command goes without, as far as is known before it starts.
#[derive(Clone, Debug, Default)]
pub struct Withheld {
    /// The variables that were dropped as credentials.
    variables: Vec<String>,
    /// Whether the command line names them, which makes them a likely cause of a failure.
    are_named: bool,
    wants_gpu: bool,
    may_want_gpu: bool,
}

/// How the names start of variables that are mentioned only if the command line names them. The
/// ssh agent's address is of no use without its socket, whose denial says so. The rest are coding
/// agents' own keys, which every command of theirs inherits and next to none needs.
#[rustfmt::skip]
const UNLIKELY_CAUSES: [&str; 13] = [
    "SSH_AUTH_SOCK", "ANTHROPIC_", "AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_", "CLAUDE_", "CODEX_",
    "COPILOT_", "CURSOR_", "GEMINI_", "GOOGLE_API_KEY", "OPENAI_", "OPENCODE_", "OPENROUTER_",
];

/// Words of a command line that show a device in use.
const GPU_WORDS: [&str; 12] = [
    "gpu",
    "cuda",
    "nvidia",
    "nvcc",
    "rocm",
    "rocminfo",
    "vulkan",
    "vulkaninfo",
    "clinfo",
    "torch",
    "torchrun",
    "ollama",
];
/// Those that use one where the machine has one.
const COMPUTING_WORDS: [&str; 6] = ["python", "pytest", "uv", "jupyter", "julia", "ctest"];
const COMPUTE_DEVICES: [&str; 4] = ["/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/accel"];

impl Withheld {
    /// For the command `line`, which lacks the `dropped` variables and may lack the GPU.
    pub fn new(line: &str, mut dropped: Vec<String>, lacks_gpu: bool) -> Self {
        let is_named = |name: &String| {
            line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|word| word == name)
        };
        let are_named = dropped.iter().any(is_named);
        let is_unlikely = |name: &str| UNLIKELY_CAUSES.iter().any(|start| name.starts_with(start));
        dropped.retain(|name| if are_named { is_named(name) } else { !is_unlikely(name) });
        let has = |wanted: &[&str]| {
            let mut words = line.split(|c: char| !c.is_ascii_alphabetic());
            lacks_gpu && words.any(|word| wanted.iter().any(|it| it.eq_ignore_ascii_case(word)))
        };
        Self {
            variables: dropped,
            are_named,
            wants_gpu: has(&GPU_WORDS),
            may_want_gpu: has(&COMPUTING_WORDS),
        }
    }

    /// The hints for a run that had these `denials`, and ended these programs. `has_failed` is
    /// `None` if the command did not end by itself.
    pub fn hints(
        &self,
        has_failed: Option<bool>,
        denials: &[Denial],
        ended: Vec<String>,
    ) -> Vec<Hint> {
        let mut hints = Vec::new();
        let mut add = |kind, names: Vec<String>, say: &dyn Fn(&str, &str) -> String| {
            if let Some(first) = names.first() {
                let message = printable(&say(&listed(&names), &shell_word(first)));
                hints.push(Hint { kind, names, message });
            }
        };
        let Some(has_failed) = has_failed else { return hints };
        if !has_failed {
            let refused = denials.iter().filter(|denial| denial.weight == Weight::Unfinished);
            add(
                HintKind::UnfinishedWork,
                refused.map(|it| it.target.clone()).collect(),
                &|names, _| {
                    format!(
                        "the command succeeded without changing {names}, so its work may be half done. \
                     To finish, review the change and make it outside Hedgerow; after a checkout, \
                     `git status` shows what is left and `git restore` completes it"
                    )
                },
            );
        }
        let is_explained = denials.iter().any(|denial| denial.weight != Weight::Probe);
        if has_failed && (self.are_named || !is_explained) {
            add(HintKind::DroppedVariables, self.variables.clone(), &|names, first| {
                format!(
                    "left out as credentials: {names}. If the command needs one, and you trust it with that, add --env {first}"
                )
            });
        }
        add(HintKind::EndedProcesses, ended, &|names, _| {
            format!(
                "ended with the command: {names}. Wait for a background process, or give it a run of its own"
            )
        });
        let has_device = || COMPUTE_DEVICES.iter().any(|path| std::path::Path::new(path).exists());
        if has_failed && (self.wants_gpu || (self.may_want_gpu && !is_explained && has_device())) {
            let message =
                "the command had no graphics or compute device. If it needs one, add --gpu";
            hints.push(Hint {
                kind: HintKind::Gpu,
                names: Vec::new(),
                message: message.to_owned(),
            });
        }
        hints
    }
}

fn listed(names: &[String]) -> String {
    let (named, rest) = names.split_at(names.len().min(MOST_NAMED));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    named.join(", ") + &more
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Action;

    fn names(line: &str, has_failed: Option<bool>, denied: &[&str]) -> Vec<String> {
        let dropped = ["A_TOKEN", "B_TOKEN", "OPENAI_API_KEY", "SSH_AUTH_SOCK"];
        let dropped = dropped.map(String::from).into();
        let denials =
            Vec::from_iter(denied.iter().map(|it| Denial::new(Action::Write, *it, "", "")));
        let hints = Withheld::new(line, dropped, true).hints(has_failed, &denials, Vec::new());
        hints.into_iter().map(|hint| format!("{:?} {}", hint.kind, hint.names.join(" "))).collect()
    }

    #[test]
    fn a_hint_is_given_only_where_it_may_be_the_cause() {
        assert_eq!(names("make", Some(true), &[]), ["DroppedVariables A_TOKEN B_TOKEN"]);
        assert_eq!(names("sh -c $B_TOKEN", Some(true), &["/f"]), ["DroppedVariables B_TOKEN"]);
        assert_eq!(
            names("echo $OPENAI_API_KEY", Some(true), &[]),
            ["DroppedVariables OPENAI_API_KEY"]
        );
        assert_eq!(names("nvidia-smi", Some(true), &["/f"]), ["Gpu "]);
        assert_eq!(names("make", Some(true), &["/f"]), [""; 0]);
        for has_failed in [Some(false), None] {
            assert_eq!(names("nvidia-smi $A_TOKEN", has_failed, &[]), [""; 0]);
        }
    }
}
