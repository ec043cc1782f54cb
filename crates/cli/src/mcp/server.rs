//! Answering tool calls.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hedgerow::settings::{parse_duration, real_path};
use hedgerow::{Command, Error, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CustomRequest,
    CustomResult, ErrorCode, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::changes;
use super::consent::{self, Consent};
use super::job::Job;
use super::tools::{self, Action, Changes, Check, Launch, Read, Stop};
use crate::agents::shell::Shell;
use crate::commands::check::is_path;
use crate::options::PolicyOptions;

const USUAL_TIME_LIMIT: Duration = Duration::from_secs(120);
const MOST_JOBS: usize = 64;

pub(super) struct Server {
    /// Resolved anew for each command, so that a repository made meanwhile is protected.
    options: PolicyOptions,
    background: Mutex<Background>,
    /// Held from finding room for a background command until it is in that room.
    starting: tokio::sync::Mutex<()>,
    /// The ids of its commands that changed something. Other runs may have had wider rights.
    own_runs: Mutex<Vec<String>>,
}

#[derive(Default)]
struct Background {
    last_id: u32,
    jobs: BTreeMap<u32, Arc<Job>>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hedgerow", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all()))
    }

    /// The library also brings a known method here, if its parameters are malformed.
    async fn on_custom_request(
        &self,
        request: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> std::result::Result<CustomResult, ErrorData> {
        Err(match &*request.method {
            method @ ("initialize" | "tools/call" | "tools/list") => {
                ErrorData::invalid_params(format!("these are not the parameters of {method}"), None)
            }
            _ => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, request.method, None),
        })
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> std::result::Result<CallToolResponse, ErrorData> {
        let answer = async {
            Ok(match &*call.name {
                "run" | "start" => self.launch(&call, &context).await,
                "read" => self.read(&call).await.map(structured),
                "stop" => self.stop(&call).await.map(structured),
                "check" => self.check(&call).await.map(structured),
                "changes" => self.changes(&call).await.map(structured),
                name => return Err(ErrorData::invalid_params(format!("no tool {name:?}"), None)),
            })
        };
        // Cancelling drops the future, and with it the job of a `run`.
        let answer = context.ct.run_until_cancelled(answer).await;
        let answer = answer.ok_or_else(|| ErrorData::internal_error("cancelled", None))??;
        Ok(answer.unwrap_or_else(|error| {
            CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into()
        }))
    }
}

impl Server {
    pub(super) fn new(options: PolicyOptions) -> Self {
        let (background, starting, own_runs) = Default::default();
        Self { options, background, starting, own_runs }
    }

    async fn launch(
        &self,
        call: &CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse> {
        let launch: Launch = arguments(call)?;
        let limit = launch.timeout_seconds.map(seconds).transpose()?;
        let mut builder = self.options.builder()?;
        let workspace = builder.workspace()?;
        let folder = real_path(&workspace.join(launch.cwd.unwrap_or_default()));
        let gains = launch.request.add_to(builder.overrides(), &workspace)?;
        if !gains.is_empty() {
            let question = consent::question(&gains, &folder, &launch.command);
            if let Consent::Pending(ask) = consent::ask(question, call, context).await? {
                return Ok(ask.into());
            }
        }

        let words = Shell::USUAL.running(&launch.command);
        let mut command = Command::new(&builder.build()?, words[0]);
        command.args(&words[1..]).current_dir(folder);
        if call.name == "start" {
            if let Some(limit) = limit {
                command.timeout(limit);
            }
            return self.start(command).await.map(structured);
        }
        command.timeout(limit.unwrap_or(USUAL_TIME_LIMIT));
        let job = Job::start(command).await?;
        job.end().await;
        let news = self.news(&job)?;
        let succeeded =
            news["exit_code"] == 0 && news["timed_out"] == false && news["exceeded"].is_null();
        Ok(if succeeded { structured(news) } else { CallToolResult::structured_error(news).into() })
    }

    async fn start(&self, command: Command) -> Result<Value> {
        let _turn = self.starting.lock().await;
        self.background().make_room()?;
        let job = Arc::new(Job::start(command).await?);
        let background = &mut *self.background();
        background.last_id += 1;
        background.jobs.insert(background.last_id, job);
        Ok(json!({ "id": background.last_id }))
    }

    async fn read(&self, call: &CallToolRequestParams) -> Result<Value> {
        let Read { id, wait_seconds } = arguments(call)?;
        let job = self.background().job(id)?;
        if let Some(wait) = wait_seconds.filter(|wait| *wait != 0.0) {
            let _ended_in_time = tokio::time::timeout(seconds(wait)?, job.end()).await;
        }
        self.news(&job)
    }

    async fn stop(&self, call: &CallToolRequestParams) -> Result<Value> {
        let Stop { id } = arguments(call)?;
        let job = self.background().job(id)?;
        job.kill();
        job.end().await;
        self.news(&job)
    }

    fn news(&self, job: &Job) -> Result<Value> {
        let (news, mut own_runs) = (job.news()?, self.own_runs());
        let has_changed =
            ["created", "modified", "deleted"].iter().any(|it| news["changes"][it] != 0);
        let id = news["run_id"].as_str().filter(|_| has_changed).map(String::from);
        if let Some(id) = id.filter(|id| !own_runs.contains(id)) {
            own_runs.push(id);
        }
        Ok(news)
    }

    async fn changes(&self, call: &CallToolRequestParams) -> Result<Value> {
        let Changes { run_id, paths } = arguments(call)?;
        let is_meant = |id: &&String| run_id.as_ref().is_none_or(|meant| meant == *id);
        let id = self.own_runs().iter().rfind(is_meant).cloned().ok_or_else(|| {
            Error::settings(
                "no such command of yours has changed anything",
                "give the `run_id` of a result whose `changes` are not all zero",
            )
        })?;
        let policy = self.options.resolve()?;
        let reading = tokio::task::spawn_blocking(move || changes::of_run(&policy, id, &paths));
        reading.await.map_err(|error| Error::system("read the history", error))?
    }

    fn own_runs(&self) -> MutexGuard<'_, Vec<String>> {
        self.own_runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn check(&self, call: &CallToolRequestParams) -> Result<Value> {
        let Check { action, target } = arguments(call)?;
        let policy = self.options.resolve()?;
        // Looking a name up can take long.
        let deciding = tokio::task::spawn_blocking(move || match action {
            Action::Read => Ok(policy.check_read(target)),
            Action::Write => Ok(policy.check_write(target)),
            Action::Connect if is_path(&target) => Ok(policy.check_socket(target)),
            Action::Connect => policy.check_host(&target),
        });
        let decision = deciding.await.map_err(|error| Error::system("decide", error))??;
        Ok(json!({
            "allowed": decision.is_allowed(),
            "target": decision.target,
            "rule": decision.rule,
            "remedy": decision.remedy,
        }))
    }

    fn background(&self) -> MutexGuard<'_, Background> {
        self.background.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Background {
    fn job(&self, id: u32) -> Result<Arc<Job>> {
        self.jobs.get(&id).cloned().ok_or_else(|| {
            Error::settings(format!("no command has the id {id}"), "use an id from `start`")
        })
    }

    /// At the limit, forgets the oldest command that has ended.
    fn make_room(&mut self) -> Result<()> {
        if self.jobs.len() >= MOST_JOBS {
            let (&oldest, _) =
                self.jobs.iter().find(|(_, job)| !job.is_running()).ok_or_else(|| {
                    Error::refused(format!("{MOST_JOBS} commands are running"), "`stop` one")
                })?;
            self.jobs.remove(&oldest);
        }
        Ok(())
    }
}

fn arguments<T: DeserializeOwned>(call: &CallToolRequestParams) -> Result<T> {
    T::deserialize(call.arguments.clone().unwrap_or_default()).map_err(|error| {
        Error::settings(format!("wrong arguments: {error}"), "follow the tool's input schema")
    })
}

fn seconds(number: f64) -> Result<Duration> {
    parse_duration(&number.to_string()).map_err(|error| error.with_remedy("give seconds above 0"))
}

fn structured(value: Value) -> CallToolResponse {
    CallToolResult::structured(value).into()
}
