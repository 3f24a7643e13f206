//! The server under test: the user's own, or one started for this sweep.

use std::time::Duration;

use crate::discover::{self, Options};
use crate::endpoint::{Endpoint, LocalServer, LocalSettings};
use crate::error::Result;
use crate::run::{Engine, Failure, Host, RunFolder, Server};

pub struct Target {
    pub endpoint: Endpoint,
    local: Option<(LocalServer, Host)>,
}

pub(super) struct Loaded {
    pub time: Option<Duration>,
    pub engine: Option<Engine>,
    /// What the server lists it as, where it lists loaded models.
    pub real_name: Option<String>,
}

impl Target {
    pub fn remote(endpoint: Endpoint) -> Self {
        Self { endpoint, local: None }
    }

    pub async fn local(settings: &LocalSettings, folder: &RunFolder, timeout: Duration) -> Result<Self> {
        let mut options = Options::default();
        options.machine.engine_dirs = discover::libraries_beside(&settings.binary);
        let (started, discovery) =
            tokio::join!(LocalServer::start(settings, folder, timeout), discover::discover(&options));
        let (server, endpoint) = started?;
        // With this variable, the engine uses some of its devices, and which is not known here.
        let serving = discovery.used_by_engine().filter(|_| std::env::var_os("LLAMA_ARG_DEVICE").is_none());
        Ok(Self { endpoint, local: Some((server, Host::this_machine(serving))) })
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
    ) -> Result<Loaded, Failure> {
        let endpoint = &self.endpoint;
        let resident = self.resident_models().await?;
        // The previous one may be an alias that the listing does not explain.
        let may_be_loaded =
            |id: &str| resident.iter().any(|real| real == endpoint.real_name(id)) || previous == Some(id);
        for other in swept.iter().filter(|id| *id != model && may_be_loaded(id)) {
            // One model's trouble must not stop the next.
            let _ = endpoint.unload(other).await;
        }
        endpoint.unload(model).await?;

        let before = self.resident_models().await?;
        let time = match self.load(model).await {
            Ok(time) => time,
            Err(failure) => {
                // A load left hanging would keep its place on the server.
                let _ = endpoint.unload(model).await;
                return Err(failure);
            }
        };
        let after = endpoint.residents().await?;
        let newcomers: Vec<_> = after.iter().filter(|resident| !before.contains(&resident.id)).collect();
        let by_name = after.iter().find(|resident| resident.id == endpoint.real_name(model));
        let resident =
            by_name.or(newcomers.first().copied().filter(|_| time.is_some() && newcomers.len() == 1));
        Ok(Loaded {
            time,
            engine: endpoint.engine(model, resident).await,
            real_name: resident.map(|resident| resident.id.clone()),
        })
    }

    async fn load(&self, model: &str) -> Result<Option<Duration>, Failure> {
        match &self.local {
            Some((server, _)) => server.watch(self.endpoint.load(model)).await,
            None => self.endpoint.load(model).await,
        }
    }
}
