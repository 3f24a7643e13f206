//! Decides whether a finished request is a fair sample.

use tokio::sync::OnceCell;

use crate::endpoint::{Endpoint, Streamed};
use crate::run::Exclusion;
use crate::workload::Template;

/// Most chat templates put four or five tokens before the salt. No salted request is this short.
const SURELY_TEMPLATE: u32 = 8;

/// Judges the requests of one cell in one load.
#[derive(Default)]
pub(super) struct Referee {
    template_tokens: OnceCell<Option<u32>>,
}

impl Referee {
    pub async fn judge(
        &self,
        streamed: &Streamed,
        endpoint: &Endpoint,
        template: &Template,
    ) -> Option<Exclusion> {
        if streamed.waited_for_load {
            return Some(Exclusion::Reloaded);
        }
        let reused = streamed.reply.cached_tokens.filter(|&reused| reused > SURELY_TEMPLATE)?;
        // Some templates open with a long system prompt, which the server may fairly reuse. There is
        // no tokenizer here, so the server is asked to count it.
        let count = async || endpoint.chat(template.bare_body()).await.outcome.ok()?.reply.prompt_tokens;
        let only_template =
            match (*self.template_tokens.get_or_init(count).await, streamed.reply.prompt_tokens) {
                (Some(template), Some(whole)) => reused <= template && template < whole,
                _ => false,
            };
        (!only_template).then_some(Exclusion::Cached)
    }
}
