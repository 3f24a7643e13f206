//! Checks all input and reaches the server. On an error, nothing is left changed.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::Arguments;
use crate::cli::output;
use crate::endpoint::{Address, Endpoint, LocalSettings, Selection, Wish, find_llama_server};
use crate::error::{Error, Result};
use crate::models;
use crate::run::{Cell, FORMAT, Manifest, Run, RunFolder, Sample, Server, Settings};
use crate::suite::{Plan, Suite};
use crate::sweep::{Schedule, Target};
use crate::workload::Workload;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const DEFAULT_CONTEXT: u32 = 3072;

pub(super) struct Prepared {
    pub manifest: Manifest,
    pub folder: RunFolder,
    pub earlier_samples: Vec<Sample>,
    /// `None` for a resumed run that has nothing left to do.
    pub work: Option<(Target, Workload)>,
}

pub(super) async fn prepare(arguments: &Arguments) -> Result<Prepared> {
    match &arguments.resume {
        Some(path) => resume(arguments, path).await,
        None => begin(arguments).await,
    }
}

async fn begin(arguments: &Arguments) -> Result<Prepared> {
    let suite = Suite::load(arguments.suite.as_deref().unwrap_or("vision".as_ref()))?;
    let (names, flags) = (arguments.wanted_models(&suite)?, arguments.overrides());
    let wish =
        Wish { names: &names, needs_vision: Plan::new(suite.clone(), &flags, names.clone())?.has_pictures() };
    let settings = arguments.settings(Settings::default());

    let (source, selection) = Source::reach(arguments.endpoint(), &settings, &wish).await?;
    let plan = Plan::new(suite, &flags, selection.models)?;
    let folder = arguments
        .out
        .as_deref()
        .map_or_else(|| RunFolder::create_dated("results".as_ref()), RunFolder::create)?;
    let target = source.start(&plan, &folder, &settings).await?;
    selection.left_out.iter().for_each(|reason| output::remark(reason));

    let workload = Workload::prepare(&plan);
    let manifest = Manifest {
        format: FORMAT,
        gpubench_version: env!("CARGO_PKG_VERSION").into(),
        gpubench_commit: option_env!("GPUBENCH_COMMIT").map(str::to_owned),
        git_commit: commit_of_this_folder(),
        started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        command: arguments.command_line(),
        server: target.describe(),
        settings,
        workload_hash: workload.hash().to_owned(),
        plan,
    };
    folder.write_manifest(&manifest)?;
    Ok(Prepared { manifest, folder, earlier_samples: Vec::new(), work: Some((target, workload)) })
}

async fn resume(arguments: &Arguments, path: &Path) -> Result<Prepared> {
    let (folder, Run { manifest, samples }) = RunFolder::resume(path)?;
    let Manifest { plan, server, .. } = &manifest;
    let mut work = None;
    if Schedule::new(plan, &samples).turns().next().is_some() {
        let refuse = |change: &str| {
            Error::BadInput(format!(
                "cannot resume {}: {change}, and one run does not mix the two. Start a new one.",
                path.display()
            ))
        };
        // The stored URL has no credentials, so the user may have to give it again.
        let url = server.host.is_none().then(|| arguments.endpoint().unwrap_or(&server.url));
        if let Some(given) = arguments.endpoint()
            && (url.is_none() || Address::parse(given)?.to_string() != server.url)
        {
            let original = if url.is_some() { &server.url } else { "a local server" };
            return Err(refuse(&format!(
                "it ran on {original}, while --endpoint or GPUBENCH_ENDPOINT names another"
            )));
        }
        let settings = arguments.settings(manifest.settings.clone());
        let wish = Wish { names: &plan.models, needs_vision: plan.has_pictures() };
        let target = Source::reach(url, &settings, &wish).await?.0.start(plan, &folder, &settings).await?;
        let workload = Workload::prepare(plan);
        if !is_same_server(server, &target.describe()) {
            return Err(refuse("the server's version or hardware has changed"));
        }
        if workload.hash() != manifest.workload_hash {
            return Err(refuse("this version of gpubench makes other pictures"));
        }
        work = Some((target, workload));
    }
    Ok(Prepared { manifest, folder, earlier_samples: samples, work })
}

fn is_same_server(before: &Server, now: &Server) -> bool {
    // A virtual machine's memory differs a little from boot to boot.
    let hardware = |server: &Server| server.host.clone().map(|host| (host.cpu, host.cores, host.gpus));
    (before.kind, &before.version, hardware(before)) == (now.kind, &now.version, hardware(now))
}

fn commit_of_this_folder() -> Option<String> {
    let output = Command::new("git")
        .args(["rev-parse", "HEAD"])
        .output()
        .ok()
        .filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}

/// A server that is known to have the models, and that need not be running yet.
enum Source {
    Remote(Box<Endpoint>),
    Local { models_dir: PathBuf },
}

impl Source {
    async fn reach(url: Option<&str>, settings: &Settings, wish: &Wish<'_>) -> Result<(Self, Selection)> {
        let Some(url) = url else {
            let models_dir =
                settings.models_dir.clone().unwrap_or_else(|| models::cache_dir().join("models"));
            let selection =
                wish.select(&models::downloaded(&models_dir)?, &format!("in {}", models_dir.display()))?;
            return Ok((Self::Local { models_dir }, selection));
        };
        if settings.models_dir.is_some() || settings.llama_server.is_some() || settings.ctx_size.is_some() {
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
        let mut endpoint = Endpoint::connect(Address::parse(url)?, key, timeout(settings)).await?;
        let selection = endpoint.select_models(wish).await?;
        Ok((Self::Remote(Box::new(endpoint)), selection))
    }

    async fn start(self, plan: &Plan, folder: &RunFolder, settings: &Settings) -> Result<Target> {
        match self {
            Self::Remote(endpoint) => Ok(Target::remote(*endpoint)),
            Self::Local { models_dir } => {
                let local = LocalSettings {
                    binary: find_llama_server(settings.llama_server.as_deref())?,
                    models_dir,
                    models: plan.models.clone(),
                    context: settings.ctx_size.unwrap_or(DEFAULT_CONTEXT),
                    slots: plan.cells.iter().map(Cell::streams).max().unwrap_or(1),
                };
                Target::local(&local, folder, timeout(settings)).await
            }
        }
    }
}

fn timeout(settings: &Settings) -> Duration {
    settings.timeout_ms.map_or(DEFAULT_TIMEOUT, Duration::from_millis)
}
