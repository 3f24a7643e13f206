//! Results go to stdout, and everything else to stderr.

use std::io::{self, ErrorKind, Write};

use serde::Serialize;

use crate::error::{Error, Result};
use crate::text::printable;

/// Prints `document` as JSON, or else as the text that `render` makes.
pub fn result(json: bool, document: &impl Serialize, render: impl FnOnce() -> String) -> Result<()> {
    let text = if json {
        serde_json::to_string_pretty(document).expect("a document is plain data") + "\n"
    } else {
        printable(&render())
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Error::cannot_write("stdout".as_ref(), error))
        }
        _ => Ok(()),
    }
}

pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}
