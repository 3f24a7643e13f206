//! The flags of `gpubench sweep`.

use std::path::{self, PathBuf};
use std::time::Duration;

use clap::Args;

use crate::cli::parse_time_limit;
use crate::endpoint::Address;
use crate::error::{Error, Result};
use crate::run::Settings;
use crate::suite::{Concurrency, Count, ImageSize, Loads, MaxTokens, Overrides, Requests, Suite};

const WORK: &str = "Work (each flag overrides the suite)";
const LOCAL: &str = "Local server (without --endpoint)";
const FIXED_BY_THE_RUN: [&str; 11] = [
    "suite",
    "out",
    "models",
    "prompt",
    "image_size",
    "max_tokens",
    "concurrency",
    "requests",
    "loads",
    "seed",
    "ctx_size",
];

#[derive(Args)]
#[command(after_help = "The server's key, if it has one, comes from GPUBENCH_API_KEY.\n\n\
    Example:\n  gpubench sweep --endpoint http://localhost:8080 --models qwen3vl-8b,qwen3vl-4b")]
pub struct Arguments {
    /// The server, with or without /v1 [default: start a local llama-server]
    #[arg(long, env = "GPUBENCH_ENDPOINT", hide_env_values = true, value_name = "URL")]
    pub(super) endpoint: Option<String>,
    /// A built-in suite or a TOML file [default: vision]
    #[arg(long, value_name = "NAME|FILE")]
    pub(super) suite: Option<PathBuf>,
    /// The longest that one load or one request may take [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_time_limit)]
    pub(super) timeout: Option<Duration>,
    /// A new folder for the run [default: a dated one under results/]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Finish a run that was cut short, with its own work and settings
    #[arg(long, value_name = "DIR", conflicts_with_all = FIXED_BY_THE_RUN)]
    pub(super) resume: Option<PathBuf>,
    /// Print the summary as one JSON document
    #[arg(long)]
    pub(super) json: bool,

    /// Model ids, or `all`
    #[arg(long, help_heading = WORK, value_name = "A,B|all", value_delimiter = ',')]
    pub(super) models: Vec<String>,
    /// One prompt in place of the suite's cases
    #[arg(long, help_heading = WORK, value_name = "TEXT")]
    pub(super) prompt: Option<String>,
    /// Long edges in pixels, or `none` for text only [default: 1024]
    #[arg(long, help_heading = WORK, value_name = "PX,PX|none", value_delimiter = ',')]
    pub(super) image_size: Vec<ImageSize>,
    /// Tokens to generate [default: 128]
    #[arg(long, help_heading = WORK, value_name = "N,N", value_delimiter = ',')]
    pub(super) max_tokens: Vec<MaxTokens>,
    /// Requests in flight [default: 1]
    #[arg(long, help_heading = WORK, value_name = "N,N", value_delimiter = ',')]
    pub(super) concurrency: Vec<Concurrency>,
    /// Measured requests for each cell in each load [default: 10]
    #[arg(long, help_heading = WORK, value_name = "N")]
    pub(super) requests: Option<Requests>,
    /// How many times each model is loaded afresh [default: 3]
    #[arg(long, help_heading = WORK, value_name = "K")]
    pub(super) loads: Option<Loads>,
    /// Picks the pictures [default: 0]
    #[arg(long, help_heading = WORK, value_name = "N")]
    pub(super) seed: Option<u32>,

    /// Holds ID/model.gguf and ID/mmproj.gguf [default: models/ in gpubench's cache]
    #[arg(long, help_heading = LOCAL, value_name = "DIR")]
    pub(super) models_dir: Option<PathBuf>,
    /// The program to start [default: the one on PATH, or else the one in gpubench's cache]
    #[arg(long, help_heading = LOCAL, value_name = "FILE")]
    pub(super) llama_server: Option<PathBuf>,
    /// Context for each request in flight [default: 3072]
    #[arg(long, help_heading = LOCAL, value_name = "TOKENS")]
    pub(super) ctx_size: Option<Count<1_048_576>>,
}

impl Arguments {
    /// CI systems pass an unset variable as an empty one.
    pub(super) fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref().filter(|url| !url.is_empty())
    }

    pub(super) fn wanted_models(&self, suite: &Suite) -> Result<Vec<String>> {
        let given = if self.models.is_empty() { &suite.models } else { &self.models };
        let names: Vec<String> =
            given.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect();
        if names.is_empty() {
            return Err(Error::BadInput("no model is named. Give --models a list of ids, or `all`.".into()));
        }
        Ok(names)
    }

    pub(super) fn overrides(&self) -> Overrides {
        Overrides {
            prompt: self.prompt.clone(),
            image_size: self.image_size.clone(),
            max_tokens: self.max_tokens.clone(),
            concurrency: self.concurrency.clone(),
            requests: self.requests,
            loads: self.loads,
            seed: self.seed,
        }
    }

    /// Flags win over `stored`. Paths are made absolute, so that a run can be resumed from anywhere.
    pub(super) fn settings(&self, stored: Settings) -> Settings {
        let absolute = |given: &PathBuf| path::absolute(given).unwrap_or_else(|_| given.clone());
        // A bare name is looked up on PATH.
        let program =
            |given: &PathBuf| if given.components().count() > 1 { absolute(given) } else { given.clone() };
        Settings {
            timeout_ms: self.timeout.map(|limit| limit.as_millis() as u64).or(stored.timeout_ms),
            models_dir: self.models_dir.as_ref().map(absolute).or(stored.models_dir),
            llama_server: self.llama_server.as_ref().map(program).or(stored.llama_server),
            ctx_size: self.ctx_size.map(|tokens| tokens.0).or(stored.ctx_size),
        }
    }

    /// As typed, but for credentials in the endpoint's URL.
    pub(super) fn command_line(&self) -> Vec<String> {
        let with_credentials = self.endpoint().filter(|url| url.contains('@'));
        let words = std::env::args_os().skip(1).map(|word| {
            let word = word.to_string_lossy();
            with_credentials.map_or_else(
                || word.to_string(),
                |url| {
                    word.replace(
                        url,
                        &Address::parse(url).map(|address| address.to_string()).unwrap_or_default(),
                    )
                },
            )
        });
        ["gpubench".to_owned()].into_iter().chain(words).collect()
    }
}
