//! Writes and reads the files of a run.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{FORMAT, Manifest, Sample, Summary};
use crate::error::{Error, Result};

const MANIFEST: &str = "run.json";
const SAMPLES: &str = "samples.jsonl";
const SUMMARY: &str = "summary.json";
const SERVER_LOG: &str = "server.log";
const SERVER_PRESET: &str = "models.ini";

/// A folder claimed for a new run. Dropped before its first sample, it leaves nothing behind.
pub struct RunFolder {
    path: PathBuf,
    samples: File,
    made_here: bool,
    keep: bool,
}

impl RunFolder {
    /// Claims `path`, which must be new or empty.
    pub fn create(path: &Path) -> Result<Self> {
        Self::claim(path)?.ok_or_else(|| {
            let path = path.display();
            Error::BadInput(format!(
                "{path} is not empty, and a run never overwrites anything. Give --out a new folder."
            ))
        })
    }

    /// Claims a new folder under `parent`, named for the time in UTC.
    pub fn create_dated(parent: &Path) -> Result<Self> {
        let stamp = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
        let mut name = stamp.clone();
        for copy in 2.. {
            if let Some(folder) = Self::claim(&parent.join(name))? {
                return Ok(folder);
            }
            name = format!("{stamp}-{copy}");
        }
        unreachable!("the names never run out")
    }

    fn claim(path: &Path) -> Result<Option<Self>> {
        let unusable = |error| {
            let path = path.display();
            Error::BadInput(format!(
                "cannot use {path} as the run folder: {error}. Give --out a new, writable folder."
            ))
        };
        let made_here = !path.exists();
        fs::create_dir_all(path).map_err(unusable)?;
        if fs::read_dir(path).map_err(unusable)?.next().is_some() {
            return Ok(None);
        }
        // Of two sweeps that found the folder empty, only one can make this file.
        match File::create_new(path.join(SAMPLES)) {
            Ok(samples) => Ok(Some(Self { path: path.into(), samples, made_here, keep: false })),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(unusable(error)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn server_log(&self) -> PathBuf {
        self.path.join(SERVER_LOG)
    }

    pub fn server_preset(&self) -> PathBuf {
        self.path.join(SERVER_PRESET)
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        self.write_document(MANIFEST, manifest)
    }

    /// One unbuffered write, so that a killed sweep keeps every finished sample.
    pub fn append(&mut self, sample: &Sample) -> Result<()> {
        self.keep = true;
        let mut line = serde_json::to_vec(sample).expect("a sample is plain data");
        line.push(b'\n');
        self.samples.write_all(&line).map_err(|error| Error::cannot_write(&self.path.join(SAMPLES), error))
    }

    /// Summarises what is on disk, so that a later reader gets the very same figures.
    pub fn finish(&mut self) -> Result<Summary> {
        self.keep = true;
        let summary = Run::open(&self.path)?.summary();
        self.write_document(SUMMARY, &summary)?;
        Ok(summary)
    }

    /// For a sweep that turns out never to have been able to measure.
    pub fn discard(mut self) {
        self.keep = false;
    }

    fn write_document(&self, name: &str, document: &impl Serialize) -> Result<()> {
        let path = self.path.join(name);
        let text = serde_json::to_string_pretty(document).expect("a document is plain data") + "\n";
        fs::write(&path, text).map_err(|error| Error::cannot_write(&path, error))
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        if self.keep {
            return;
        }
        for name in [MANIFEST, SERVER_LOG, SERVER_PRESET, SAMPLES] {
            let _ = fs::remove_file(self.path.join(name));
        }
        if self.made_here {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// A stored run.
#[derive(Debug)]
pub struct Run {
    pub manifest: Manifest,
    pub samples: Vec<Sample>,
}

impl Run {
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self {
            manifest: read_manifest(&folder.join(MANIFEST))?,
            samples: read_samples(&folder.join(SAMPLES))?,
        })
    }

    pub fn summary(&self) -> Summary {
        Summary::of(&self.manifest.plan, &self.samples)
    }
}

fn read_manifest(path: &Path) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let bytes = fs::read(path).map_err(|error| unreadable(path, error))?;
    let Versioned { format } = serde_json::from_slice(&bytes).map_err(|error| unreadable(path, error))?;
    if format > FORMAT {
        return Err(unreadable(path, format!("it is in format {format}, which needs a newer gpubench")));
    }
    serde_json::from_slice(&bytes).map_err(|error| unreadable(path, error))
}

fn read_samples(path: &Path) -> Result<Vec<Sample>> {
    let file = File::open(path).map_err(|error| unreadable(path, error))?;
    let lines = (1..).zip(BufReader::new(file).lines());
    lines
        .map(|(number, line)| {
            let line = line.map_err(|error| unreadable(path, error))?;
            serde_json::from_str(&line).map_err(|error| unreadable(path, format!("sample {number}: {error}")))
        })
        .collect()
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::BadInput(format!("cannot read {}: {cause}", path.display()))
}
