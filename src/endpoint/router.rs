//! llama-server in router mode. Its load and unload calls return at once, so both are polled.

use std::time::{Duration, Instant};

use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;

use super::Resident;
use super::http::Http;
use crate::run::{Cause, Failure};

const POLL: Duration = Duration::from_millis(20);
const LIFE_CHECK: Duration = Duration::from_secs(1);
/// A model's process opens its port once its GPU libraries are up, and before it reads the model.
const TIME_TO_LISTEN: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Model {
    id: String,
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    value: State,
    exit_code: Option<i64>,
    args: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Unloaded,
    Loaded,
    #[serde(other)]
    Between,
}

async fn models(http: &Http) -> Result<Vec<Model>, Failure> {
    #[derive(Deserialize)]
    struct List {
        data: Vec<Model>,
    }
    Ok(http.json::<List>(http.get("models")).await?.data)
}

async fn status(http: &Http, id: &str) -> Result<Status, Failure> {
    let model = models(http).await?.into_iter().find(|model| model.id == id);
    model
        .map(|model| model.status)
        .ok_or_else(|| Failure::new(Cause::Rejected, "the server does not list the model"))
}

pub(super) async fn running(http: &Http) -> Result<Vec<Resident>, Failure> {
    let models = models(http).await?.into_iter().filter(|model| model.status.value != State::Unloaded);
    Ok(models
        .map(|model| Resident {
            id: model.id,
            ready: model.status.value == State::Loaded,
            command: model.status.args.map(|words| words.join(" ")),
        })
        .collect())
}

pub(super) fn props(http: &Http, model: &str) -> RequestBuilder {
    http.get("props").query(&[("model", model), ("autoload", "false")])
}

pub(super) async fn unload(http: &Http, model: &str) -> Result<(), Failure> {
    if status(http, model).await?.value == State::Unloaded {
        return Ok(());
    }
    match http.send(http.post("models/unload").json(&json!({"model": model}))).await {
        // 400 says that it has stopped by itself meanwhile.
        Ok(_) | Err(Failure { status: Some(400), .. }) => {}
        Err(failure) => return Err(failure),
    }
    while status(http, model).await?.value != State::Unloaded {
        sleep(POLL).await;
    }
    Ok(())
}

pub(super) async fn load(http: &Http, model: &str) -> Result<Duration, Failure> {
    // The call returns once any other model has been evicted and this one's process has started.
    http.send(http.post("models/load").json(&json!({"model": model}))).await?;
    let start = Instant::now();
    let ready = async {
        loop {
            match status(http, model).await? {
                Status { value: State::Loaded, .. } => return Ok(start.elapsed()),
                Status { value: State::Unloaded, exit_code, .. } => return Err(process_ended(exit_code)),
                _ => sleep(POLL).await,
            }
        }
    };
    tokio::select! {
        outcome = ready => outcome,
        () = process_gone(http, model, start) => Err(process_ended(None)),
    }
}

/// The router often misses the death of a model's process, and says "loading" for ever. A living
/// process answers 503; for a dead one, the router's proxy answers 500.
async fn process_gone(http: &Http, model: &str, start: Instant) {
    let mut has_listened = false;
    loop {
        sleep(LIFE_CHECK).await;
        match http.send(props(http, model)).await.err().and_then(|failure| failure.status) {
            Some(503) => has_listened = true,
            Some(500) if has_listened || start.elapsed() > TIME_TO_LISTEN => return,
            _ => {}
        }
    }
}

pub(super) fn process_ended(exit_code: Option<i64>) -> Failure {
    let code = exit_code.map(|code| format!(" with code {code}")).unwrap_or_default();
    Failure::new(Cause::ServerError, format!("the model's process ended{code} before it was ready"))
}
