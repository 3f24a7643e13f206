//! Talks to a model server in its own dialect.

mod address;
mod chat;
mod events;
mod http;
mod llama_server;
mod llama_swap;
mod local;
mod router;

use std::time::Duration;

use serde::Deserialize;

pub use address::Address;
pub use chat::Exchange;
pub use events::Streamed;
pub use local::{LocalServer, LocalSettings, find_llama_server};

use crate::error::{Error, Result};
use crate::models;
use crate::run::{Cause, Engine, Failure, Server, ServerKind};
use http::Http;

pub struct Endpoint {
    http: Http,
    kind: ServerKind,
    version: Option<String>,
    listed: Vec<String>,
}

pub struct Resident {
    pub id: String,
    /// Neither starting nor stopping.
    pub ready: bool,
}

impl Endpoint {
    /// Finds out what the server is and what it serves, without loading or unloading anything.
    /// `timeout` is the limit for each later request or load.
    pub async fn connect(address: Address, key: Option<String>, timeout: Duration) -> Result<Self> {
        let http = Http::new(address, key, timeout)?;
        let listed = list_models(&http).await?;
        let (kind, version) = if llama_swap::running(&http).await.is_ok() {
            (ServerKind::LlamaSwap, llama_swap::version(&http).await)
        } else {
            llama_server::identify(&http).await?
        };
        Ok(Self { http, kind, version, listed })
    }

    pub fn kind(&self) -> ServerKind {
        self.kind
    }

    pub fn describe(&self) -> Server {
        Server {
            kind: self.kind,
            url: self.http.address().to_string(),
            version: self.version.clone(),
            host: None,
        }
    }

    /// Refuses a name that the server does not offer. Plain llama-server would answer to any name,
    /// and one model would be timed as several.
    pub async fn select_models(&self, wanted: &[String]) -> Result<Vec<String>> {
        let mut offered = self.listed.clone();
        if self.kind == ServerKind::LlamaSwap {
            for name in wanted.iter().filter(|name| *name != models::ALL && !self.listed.contains(name)) {
                if llama_swap::knows(&self.http, name, &self.listed).await {
                    offered.push(name.clone());
                }
            }
        }
        models::select(wanted, &offered, &format!("served by {}", self.http.address()))
    }

    /// The models that hold memory now, on a server that loads them on demand.
    pub async fn residents(&self) -> Result<Vec<Resident>, Failure> {
        match self.kind {
            ServerKind::LlamaSwap => llama_swap::running(&self.http).await,
            ServerKind::LlamaServerRouter => router::running(&self.http).await,
            ServerKind::LlamaServer | ServerKind::OpenaiCompatible => Ok(Vec::new()),
        }
    }

    /// Returns once the model has stopped. It need not be loaded.
    pub async fn unload(&self, model: &str) -> Result<(), Failure> {
        match self.kind {
            ServerKind::LlamaSwap => llama_swap::unload(&self.http, model).await,
            ServerKind::LlamaServerRouter => self.http.in_time(router::unload(&self.http, model)).await,
            ServerKind::LlamaServer | ServerKind::OpenaiCompatible => Ok(()),
        }
    }

    /// The time from unloaded to ready, or `None` where the server cannot be told to load.
    pub async fn load(&self, model: &str) -> Result<Option<Duration>, Failure> {
        match self.kind {
            ServerKind::LlamaSwap => llama_swap::load(&self.http, model).await.map(Some),
            ServerKind::LlamaServerRouter => {
                self.http.in_time(router::load(&self.http, model)).await.map(Some)
            }
            ServerKind::LlamaServer | ServerKind::OpenaiCompatible => Ok(None),
        }
    }

    /// For a model that is loaded.
    pub async fn engine(&self, model: &str) -> Option<Engine> {
        llama_server::engine(
            &self.http,
            match self.kind {
                ServerKind::LlamaSwap => llama_swap::upstream(&self.http, model, "props"),
                ServerKind::LlamaServerRouter => router::props(&self.http, model),
                ServerKind::LlamaServer => self.http.get("props"),
                ServerKind::OpenaiCompatible => return None,
            },
        )
        .await
    }

    /// Streams one chat completion.
    pub async fn chat(&self, body: Vec<u8>) -> Exchange {
        chat::exchange(&self.http, body).await
    }

    /// Whether a request failed on its way to the model, through no fault of the model's.
    pub fn lost_by_proxy(&self, failure: &Failure) -> bool {
        self.kind == ServerKind::LlamaSwap && llama_swap::hit_closed_connection(failure)
    }

    /// The error to stop with, if this failure means that the server wants another key.
    pub fn key_refusal(&self, failure: &Failure) -> Option<Error> {
        self.http.key_refusal(failure)
    }
}

async fn list_models(http: &Http) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct List {
        data: Vec<Entry>,
    }
    #[derive(Deserialize)]
    struct Entry {
        id: String,
    }
    let address = http.address();
    match http.json::<List>(http.get("v1/models")).await {
        Ok(list) if list.data.is_empty() => {
            Err(Error::Unavailable(format!("{address} lists no models. Add one to the server's configuration.")))
        }
        Ok(list) => Ok(list.data.into_iter().map(|entry| entry.id).collect()),
        Err(failure) => Err(http.key_refusal(&failure).unwrap_or_else(|| {
            let Failure { cause, message, .. } = failure;
            Error::Unavailable(match cause {
                Cause::Unreachable | Cause::Timeout | Cause::Dropped => {
                    format!("cannot reach {address}: {message}. Check that the server is running, and its host and port.")
                }
                Cause::ServerError | Cause::RateLimited => {
                    format!("{address} is not ready: {message}. Try again when it is.")
                }
                _ => format!("{address}/v1/models gave no list of models: {message}. Check the URL's port and path."),
            })
        })),
    }
}
