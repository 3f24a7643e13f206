//! Where the probes look: this machine, or a recorded tree in its place.

use std::env;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// All paths are absolute.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// With one, libraries come from `lib_dirs` alone, so that nothing of this machine mixes in.
    pub sysroot: Option<PathBuf>,
    pub lib_dirs: Vec<PathBuf>,
    /// Where an engine's libraries may be, when no `lib_dirs` has one.
    pub engine_dirs: Vec<PathBuf>,
}

impl Machine {
    /// `path` has no leading slash.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.sysroot.as_deref().unwrap_or(Path::new("/")).join(path)
    }

    pub fn in_container(&self) -> bool {
        let markers = [".dockerenv", "run/.containerenv", "var/run/secrets/kubernetes.io"];
        markers.iter().any(|marker| self.path(marker).exists())
            || self.sysroot.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some()
    }

    /// ROCm's library folders, which are often not on the loader's path.
    pub fn rocm_dirs(&self) -> Vec<PathBuf> {
        let (variable, folder) = if cfg!(windows) { ("HIP_PATH", "bin") } else { ("ROCM_PATH", "lib") };
        let chosen = env::var_os(variable)
            .map(PathBuf::from)
            .filter(|root| root.is_absolute() && self.sysroot.is_none());
        let usual = cfg!(unix).then(|| self.path("opt/rocm"));
        chosen.into_iter().chain(usual).map(|root| root.join(folder)).collect()
    }
}
