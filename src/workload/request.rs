//! Builds the JSON body of a chat completion.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Picture;
use crate::run::Cell;
use crate::suite::Case;

const SALT_DIGITS: usize = 12;

/// The shape of a chat request and of its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    OpenAi,
    Ollama,
}

/// One cell's requests, short of their salt.
#[derive(Clone)]
pub struct Template {
    model: String,
    prompt: String,
    max_tokens: u32,
    ignore_eos: bool,
    pictures: Option<Arc<[Picture]>>,
    wire: Wire,
}

impl Template {
    pub(super) fn new(cell: &Cell, case: &Case, pictures: Option<Arc<[Picture]>>, wire: Wire) -> Self {
        Self {
            model: cell.model.clone(),
            prompt: case.prompt.clone(),
            max_tokens: cell.max_tokens,
            ignore_eos: case.ignore_eos,
            pictures,
            wire,
        }
    }

    /// Request `index`, with a salt of its own. The salt comes before the prompt, because servers
    /// reuse the longest prefix that they have seen.
    pub fn fresh_body(&self, index: u32) -> Vec<u8> {
        match &self.pictures {
            Some(pictures) => {
                let jpeg = pictures[index as usize % pictures.len()].salted(rand::random());
                self.body(&self.prompt, Some(&jpeg), self.max_tokens)
            }
            None => {
                self.body(&format!("{}\n{}", random_digits(SALT_DIGITS), self.prompt), None, self.max_tokens)
            }
        }
    }

    /// A request with next to no content. Its token count is that of the chat template, which is
    /// all that a server can reuse from one salted request to the next.
    pub fn bare_body(&self) -> Vec<u8> {
        // By chance, two text salts may begin with the same few digits.
        let digits = if self.pictures.is_some() { 1 } else { SALT_DIGITS / 2 };
        self.body(&random_digits(digits), None, 1)
    }

    /// The work, without model or salt.
    pub(super) fn fingerprint(&self) -> String {
        let pictures = self.pictures.iter().flat_map(|pictures| pictures.iter());
        let digests: Vec<String> = pictures.map(|picture| hex::encode(picture.digest())).collect();
        json!([self.prompt, self.max_tokens, self.ignore_eos, digests]).to_string()
    }

    fn body(&self, text: &str, jpeg: Option<&[u8]>, max_tokens: u32) -> Vec<u8> {
        let body = match self.wire {
            Wire::OpenAi => self.openai_body(text, jpeg, max_tokens),
            Wire::Ollama => self.ollama_body(text, jpeg, max_tokens),
        };
        serde_json::to_vec(&body).expect("a body is plain data")
    }

    fn openai_body(&self, text: &str, jpeg: Option<&[u8]>, max_tokens: u32) -> Value {
        let mut body = json!({
            "model": self.model,
            "messages": [{"role": "user", "content": text}],
            "max_tokens": max_tokens,
            "temperature": 0,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        if let Some(jpeg) = jpeg {
            let mut url = "data:image/jpeg;base64,".to_owned();
            STANDARD.encode_string(jpeg, &mut url);
            let content = &mut body["messages"][0]["content"];
            *content = json!([{"type": "image_url"}, {"type": "text", "text": text}]);
            content[0]["image_url"]["url"] = url.into();
        }
        if self.ignore_eos {
            body["ignore_eos"] = true.into();
        }
        body
    }

    /// Ollama cannot be told to ignore the end of text.
    fn ollama_body(&self, text: &str, jpeg: Option<&[u8]>, max_tokens: u32) -> Value {
        let mut body = json!({
            "model": self.model,
            "messages": [{"role": "user", "content": text}],
            "options": {"num_predict": max_tokens, "temperature": 0},
            // Otherwise a prompt that is too long is cut, and less work is timed than was asked for.
            "truncate": false,
            "shift": false,
        });
        if let Some(jpeg) = jpeg {
            body["messages"][0]["images"] = vec![STANDARD.encode(jpeg)].into();
        }
        body
    }
}

/// Spaced, so that no tokenizer merges them and every salt costs the same number of tokens.
fn random_digits(count: usize) -> String {
    (0..count).map(|_| rand::random_range(0..10).to_string()).collect::<Vec<_>>().join(" ")
}
