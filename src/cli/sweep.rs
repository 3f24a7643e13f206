//! `gpubench sweep`

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use super::{output, parse_time_limit};
use crate::endpoint::{Address, Endpoint, LocalSettings, find_llama_server};
use crate::error::{Error, Exit, Result};
use crate::models;
use crate::report::{self, Progress};
use crate::run::{Cell, FORMAT, Manifest, RunFolder};
use crate::suite::{Concurrency, Count, ImageSize, Loads, MaxTokens, Overrides, Plan, Requests, Suite};
use crate::sweep::{Event, Sweep, Target};
use crate::workload::Workload;

const WORK: &str = "Work (each flag overrides the suite)";
const LOCAL: &str = "Local server (without --endpoint)";

#[derive(Args)]
#[command(after_help = "The server's key, if it has one, comes from GPUBENCH_API_KEY.\n\n\
    Example:\n  gpubench sweep --endpoint http://localhost:8080 --models qwen3vl-8b,qwen3vl-4b")]
pub struct Arguments {
    /// The server, with or without /v1 [default: start a local llama-server]
    #[arg(long, env = "GPUBENCH_ENDPOINT", hide_env_values = true, value_name = "URL")]
    endpoint: Option<String>,
    /// A built-in suite or a TOML file
    #[arg(long, default_value = "vision", value_name = "NAME|FILE")]
    suite: PathBuf,
    /// The longest that one load or one request may take
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = parse_time_limit)]
    timeout: Duration,
    /// A new folder for the run [default: a dated one under results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the summary as one JSON document
    #[arg(long)]
    json: bool,

    /// Model ids, or `all`
    #[arg(long, help_heading = WORK, value_name = "A,B|all", value_delimiter = ',')]
    models: Vec<String>,
    /// One prompt in place of the suite's cases
    #[arg(long, help_heading = WORK, value_name = "TEXT")]
    prompt: Option<String>,
    /// Long edges in pixels, or `none` for text only [default: 1024]
    #[arg(long, help_heading = WORK, value_name = "PX,PX|none", value_delimiter = ',')]
    image_size: Vec<ImageSize>,
    /// Tokens to generate [default: 128]
    #[arg(long, help_heading = WORK, value_name = "N,N", value_delimiter = ',')]
    max_tokens: Vec<MaxTokens>,
    /// Requests in flight [default: 1]
    #[arg(long, help_heading = WORK, value_name = "N,N", value_delimiter = ',')]
    concurrency: Vec<Concurrency>,
    /// Measured requests for each cell in each load [default: 10]
    #[arg(long, help_heading = WORK, value_name = "N")]
    requests: Option<Requests>,
    /// How many times each model is loaded afresh [default: 3]
    #[arg(long, help_heading = WORK, value_name = "K")]
    loads: Option<Loads>,
    /// Picks the pictures [default: 0]
    #[arg(long, help_heading = WORK, value_name = "N")]
    seed: Option<u32>,

    /// Holds ID/model.gguf and ID/mmproj.gguf [default: models/ in gpubench's cache]
    #[arg(long, help_heading = LOCAL, value_name = "DIR")]
    models_dir: Option<PathBuf>,
    /// The program to start [default: the one on PATH, or else the one in gpubench's cache]
    #[arg(long, help_heading = LOCAL, value_name = "FILE")]
    llama_server: Option<PathBuf>,
    /// Context for each request in flight [default: 3072]
    #[arg(long, help_heading = LOCAL, value_name = "TOKENS")]
    ctx_size: Option<Count<1_048_576>>,
}

pub async fn run(arguments: Arguments) -> Result<Exit> {
    let mut interrupted = std::pin::pin!(interruption()?);
    let (plan, mut folder, target) = tokio::select! {
        prepared = arguments.prepare() => prepared?,
        () = &mut interrupted => return Ok(Exit::Interrupted),
    };
    let workload = Workload::prepare(&plan);
    let manifest = Manifest {
        format: FORMAT,
        gpubench_version: env!("CARGO_PKG_VERSION").into(),
        started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        command: arguments.command_line(&target),
        server: target.describe(),
        workload_hash: workload.hash().to_owned(),
        plan,
    };
    folder.write_manifest(&manifest)?;

    let mut progress = Progress::start(&manifest, &target.resident_models().await.unwrap_or_default());
    let mut watcher = |event: Event<'_>| progress.observe(event);
    let ending = tokio::select! {
        biased;
        () = interrupted => None,
        outcome = Sweep::new(&manifest.plan, &workload, &target, &mut folder, &mut watcher).run() => Some(outcome),
    };
    drop((progress, target));
    if let Some(Err(error)) = ending {
        if matches!(error, Error::KeyRefused(_)) {
            folder.discard();
        }
        return Err(error);
    }

    let summary = folder.finish()?;
    output::remark("");
    output::result(arguments.json, &summary, || report::results(&manifest, &summary))?;
    if arguments.json {
        output::remark(report::results(&manifest, &summary).trim_end());
    }
    let opening = if ending.is_some() { "The run is in" } else { "Interrupted. The finished samples are in" };
    output::remark(&format!("\n{opening} {}", folder.path().display()));
    Ok(if ending.is_some() { summary.exit() } else { Exit::Interrupted })
}

/// Listens from the moment that it is called.
fn interruption() -> Result<impl Future<Output = ()>> {
    let listen = |kind| {
        signal(kind).map_err(|error| Error::Unavailable(format!("cannot listen for signals: {error}")))
    };
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

impl Arguments {
    /// Checks all input and reaches the server. On an error, nothing is left changed.
    async fn prepare(&self) -> Result<(Plan, RunFolder, Target)> {
        let suite = Suite::load(&self.suite)?;
        let wanted = self.wanted_models(&suite)?;
        let Some(url) = self.endpoint() else {
            return self.prepare_local(suite, &wanted).await;
        };
        if self.models_dir.is_some() || self.llama_server.is_some() || self.ctx_size.is_some() {
            return Err(Error::BadInput(
                "--models-dir, --llama-server and --ctx-size set up a local server. Leave them out, \
                 or leave out --endpoint and GPUBENCH_ENDPOINT."
                    .into(),
            ));
        }
        let key = std::env::var("GPUBENCH_API_KEY")
            .ok()
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty());
        let endpoint = Endpoint::connect(Address::parse(url)?, key, self.timeout).await?;
        let models = endpoint.select_models(&wanted).await?;
        Ok((self.plan(suite, models)?, self.claim_folder()?, Target::remote(endpoint)))
    }

    async fn prepare_local(&self, suite: Suite, wanted: &[String]) -> Result<(Plan, RunFolder, Target)> {
        let models_dir = self.models_dir.clone().unwrap_or_else(|| models::cache_dir().join("models"));
        let models = models::select(
            wanted,
            &models::downloaded(&models_dir)?,
            &format!("in {}", models_dir.display()),
        )?;
        let plan = self.plan(suite, models.clone())?;
        let settings = LocalSettings {
            binary: find_llama_server(self.llama_server.as_deref())?,
            models_dir,
            models,
            context: self.ctx_size.map_or(3072, |tokens| tokens.0),
            slots: plan.cells.iter().map(Cell::streams).max().unwrap_or(1),
        };
        let folder = self.claim_folder()?;
        let target = Target::local(&settings, &folder, self.timeout).await?;
        Ok((plan, folder, target))
    }

    /// CI systems pass an unset variable as an empty one.
    fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref().filter(|url| !url.is_empty())
    }

    fn wanted_models(&self, suite: &Suite) -> Result<Vec<String>> {
        let given = if self.models.is_empty() { &suite.models } else { &self.models };
        let names: Vec<String> =
            given.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect();
        if names.is_empty() {
            return Err(Error::BadInput("no model is named. Give --models a list of ids, or `all`.".into()));
        }
        Ok(names)
    }

    fn plan(&self, suite: Suite, models: Vec<String>) -> Result<Plan> {
        let flags = Overrides {
            prompt: self.prompt.clone(),
            image_size: self.image_size.clone(),
            max_tokens: self.max_tokens.clone(),
            concurrency: self.concurrency.clone(),
            requests: self.requests,
            loads: self.loads,
            seed: self.seed,
        };
        Plan::new(suite, &flags, models)
    }

    fn claim_folder(&self) -> Result<RunFolder> {
        self.out.as_deref().map_or_else(|| RunFolder::create_dated("results".as_ref()), RunFolder::create)
    }

    /// As typed, but for credentials in the endpoint's URL.
    fn command_line(&self, target: &Target) -> Vec<String> {
        let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let without_credentials = words.map(|word| match self.endpoint() {
            Some(url) if url.contains('@') => word.replace(url, &target.describe().url),
            _ => word,
        });
        ["gpubench".to_owned()].into_iter().chain(without_credentials).collect()
    }
}
