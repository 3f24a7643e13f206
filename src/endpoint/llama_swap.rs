//! llama-swap. Beware of its GETs: `/unload` stops every model, and `/upstream/ID/…` loads one.

use std::time::{Duration, Instant};

use reqwest::RequestBuilder;
use serde::Deserialize;

use super::http::Http;
use super::{Offer, Resident};
use crate::run::Failure;

pub(super) async fn running(http: &Http) -> Result<Vec<Resident>, Failure> {
    #[derive(Deserialize)]
    struct List {
        running: Vec<Process>,
    }
    #[derive(Deserialize)]
    struct Process {
        model: String,
        state: String,
        cmd: Option<String>,
    }
    let list: List = http.json(http.get("running")).await?;
    Ok(list
        .running
        .into_iter()
        .map(|process| Resident { id: process.model, ready: process.state == "ready", command: process.cmd })
        .collect())
}

/// Finds aliases and unlisted models. For a known id, `/upstream/ID` redirects to `/upstream/ID/`
/// and loads nothing.
pub(super) async fn knows(http: &Http, model: &str, offers: &[Offer]) -> bool {
    // `a/b` would be read as the path `b` of a model `a`, and load that.
    let reads_as_path =
        model.match_indices('/').any(|(slash, _)| offers.iter().any(|offer| offer.name == model[..slash]));
    !reads_as_path
        && http
            .send(http.get(&format!("upstream/{model}")))
            .await
            .is_err_and(|failure| failure.status == Some(301))
}

pub(super) fn upstream(http: &Http, model: &str, route: &str) -> RequestBuilder {
    http.get(&format!("upstream/{model}/{route}"))
}

pub(super) async fn unload(http: &Http, model: &str) -> Result<(), Failure> {
    http.send(http.post(&format!("api/models/unload/{model}"))).await.map(drop)
}

/// The call blocks until llama-swap's own health check passes.
pub(super) async fn load(http: &Http, model: &str) -> Result<Duration, Failure> {
    let start = Instant::now();
    match http.send(http.patient(upstream(http, model, "health"))).await {
        // An engine with no such route is up all the same.
        Ok(_) | Err(Failure { status: Some(404), .. }) => Ok(start.elapsed()),
        Err(failure) => {
            let message =
                format!("{failure}. The engine's own reason is at {}/logs/stream/upstream", http.address());
            Err(Failure { message, ..failure })
        }
    }
}

/// llama-swap reuses connections that llama-server has just closed, and now and then loses the race.
pub(super) fn hit_closed_connection(failure: &Failure) -> bool {
    failure.status == Some(502)
}
