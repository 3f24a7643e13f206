//! The server under test: the user's own, or one started for this sweep.

use std::time::Duration;

use crate::discover::{self, Options};
use crate::endpoint::{Endpoint, LocalServer, LocalSettings};
use crate::error::Result;
use crate::run::{Failure, Host, RunFolder, Server};

pub struct Target {
    pub endpoint: Endpoint,
    local: Option<(LocalServer, Host)>,
}

impl Target {
    pub fn remote(endpoint: Endpoint) -> Self {
        Self { endpoint, local: None }
    }

    pub async fn local(settings: &LocalSettings, folder: &RunFolder, timeout: Duration) -> Result<Self> {
        let mut options = Options::default();
        options.machine.engine_dirs = discover::engine_dirs(Some(&settings.binary));
        let (started, discovery) =
            tokio::join!(LocalServer::start(settings, folder, timeout), discover::discover(&options));
        let (server, endpoint) = started?;
        Ok(Self { endpoint, local: Some((server, Host::this_machine(discovery.devices))) })
    }

    pub fn describe(&self) -> Server {
        Server { host: self.local.as_ref().map(|(_, host)| host.clone()), ..self.endpoint.describe() }
    }

    pub async fn resident_models(&self) -> Result<Vec<String>, Failure> {
        Ok(self.endpoint.residents().await?.into_iter().map(|resident| resident.id).collect())
    }

    /// Stops the sweep's own models first, so that no unload is timed as part of the load. Other
    /// people's models are left to the server.
    pub(super) async fn load_afresh(
        &self,
        model: &str,
        previous: Option<&str>,
        swept: &[String],
    ) -> Result<Option<Duration>, Failure> {
        let resident = self.resident_models().await?;
        // The list of residents has real names only, while these two may be aliases.
        let others =
            swept.iter().filter(|id| *id != model && (resident.contains(id) || previous == Some(id)));
        for other in others {
            // One model's trouble must not stop the next.
            let _ = self.endpoint.unload(other).await;
        }
        self.endpoint.unload(model).await?;
        let outcome = match &self.local {
            Some((server, _)) => server.watch(self.endpoint.load(model)).await,
            None => self.endpoint.load(model).await,
        };
        if outcome.is_err() {
            // A load left hanging would keep its place on the server.
            let _ = self.endpoint.unload(model).await;
        }
        outcome
    }
}
