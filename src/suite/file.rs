//! Reads a suite, from the binary or from a TOML file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::Deserialize;

use super::list::one_or_many;
use super::{Concurrency, ImageSize, Loads, MaxTokens, Requests, Threshold};
use crate::error::{Error, Result};
use crate::text::suggestion;

const BUILT_IN: [(&str, &str); 1] = [("vision", include_str!("../../bench-suites/vision.toml"))];
const SIZE_LIMIT: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suite {
    #[serde(skip)]
    pub name: String,
    #[serde(default, deserialize_with = "one_or_many")]
    pub models: Vec<String>,
    pub loads: Option<Loads>,
    pub requests: Option<Requests>,
    pub seed: Option<u32>,
    #[serde(default, rename = "case", deserialize_with = "one_or_many")]
    pub cases: Vec<SuiteCase>,
    #[serde(default, rename = "threshold", deserialize_with = "one_or_many")]
    pub thresholds: Vec<Threshold>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SuiteCase {
    pub name: String,
    pub prompt: String,
    #[serde(default, deserialize_with = "one_or_many")]
    pub image_size: Vec<ImageSize>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub max_tokens: Vec<MaxTokens>,
    #[serde(default, deserialize_with = "one_or_many")]
    pub concurrency: Vec<Concurrency>,
    pub ignore_eos: Option<bool>,
}

impl Suite {
    /// A built-in name wins over a file of that name, which `./NAME` reaches.
    pub fn load(name_or_path: &Path) -> Result<Self> {
        let text = match BUILT_IN.iter().find(|(name, _)| name_or_path.as_os_str() == *name) {
            Some((_, text)) => (*text).to_owned(),
            None => read(name_or_path)?,
        };
        let suite = Self::parse(&text)
            .map_err(|problem| Error::BadInput(format!("suite {}: {problem}", name_or_path.display())))?;
        Ok(Self { name: name_or_path.file_stem().unwrap_or_default().to_string_lossy().into(), ..suite })
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        // A prompt of several lines must be the same work whichever system saved it.
        let text = text.replace("\r\n", "\n");
        let suite: Self = toml::from_str(&text).map_err(|error| explain(&error, &text))?;
        if suite.cases.is_empty() {
            return Err("it has no work to do. Add a [[case]] with a `name` and a `prompt`.".into());
        }
        let mut names = std::collections::HashSet::new();
        if let Some(repeat) = suite.cases.iter().find(|case| !names.insert(&case.name)) {
            return Err(format!("two cases are named `{}`. Rename one.", repeat.name));
        }
        suite.thresholds.iter().try_for_each(Threshold::check)?;
        Ok(suite)
    }
}

fn read(path: &Path) -> Result<String> {
    let shown = path.display();
    let file = File::open(path).map_err(|error| {
        let names = BUILT_IN.map(|(name, _)| name);
        let (nearest, names) = (suggestion(&shown.to_string(), names), names.join(", "));
        Error::BadInput(format!("cannot open suite {shown}: {error}. Built-in suites: {names}.{nearest}"))
    })?;
    let mut text = String::new();
    file.take(SIZE_LIMIT + 1).read_to_string(&mut text).map_err(|error| {
        Error::BadInput(format!("cannot read suite {shown}: {error}. A suite is a TOML file saved as UTF-8."))
    })?;
    if text.len() as u64 > SIZE_LIMIT {
        return Err(Error::BadInput(format!(
            "suite {shown} is over the limit of 1 MiB. Is it the right file?"
        )));
    }
    Ok(text)
}

fn explain(error: &toml::de::Error, text: &str) -> String {
    let message = error.message();
    // serde words it as: unknown field `given`, expected one of `a`, `b`
    let mut quoted = message.split('`').skip(1).step_by(2);
    let problem = match quoted.next().filter(|_| message.starts_with("unknown field")) {
        Some(key) => {
            let keys: Vec<&str> = quoted.collect();
            format!(
                "unknown key `{key}`.{} The keys here are: {}.",
                suggestion(key, keys.clone()),
                keys.join(", ")
            )
        }
        None => message.to_owned(),
    };
    let Some(span) = error.span() else { return problem };
    let number = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
    let line = text.lines().nth(number).unwrap_or_default().trim();
    format!("line {}: {problem}\n    {line:.120}", number + 1)
}
