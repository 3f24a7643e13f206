//! Finds and opens a driver's shared library.

use std::path::PathBuf;

use crate::Unavailable;

pub(crate) struct Driver {
    pub library: libloading::Library,
    /// For wrappers that insist on opening the library themselves.
    pub path: PathBuf,
}

/// Opens `file_name` from the first of `lib_dirs` that has it, or else from the system's places.
pub(crate) fn open(file_name: &str, lib_dirs: &[PathBuf]) -> Result<Driver, Unavailable> {
    let path = lib_dirs
        .iter()
        .map(|dir| dir.join(file_name))
        .find(|path| path.exists())
        .unwrap_or_else(|| file_name.into());
    // SAFETY: loading runs the driver's initialisers, in a process that may be lost.
    match unsafe { libloading::Library::new(&path) } {
        Ok(library) => Ok(Driver { library, path }),
        // The loader names the file that it lacks, which may instead be one that the driver needs.
        Err(error) if error.to_string().starts_with(&format!("{file_name}: cannot open")) => {
            Err(Unavailable::Absent(format!("{file_name} is not installed")))
        }
        Err(error) => Err(Unavailable::Failed(error.to_string())),
    }
}
