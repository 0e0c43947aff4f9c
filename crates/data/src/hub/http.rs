//! The request itself, through the system's certificates and the usual proxy variables.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

use super::{Answer, failed};
use crate::{Error, Result};

const MAX_REDIRECTS: u32 = 10;

pub(super) fn get(url: &str, token: Option<&str>, patience: Duration) -> Result<Answer> {
    let agent = agent(patience);
    let request = |max_redirects| {
        let mut request = agent.get(url).config().max_redirects(max_redirects).build();
        if let Some(token) = token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        request.call().map_err(|error| match error {
            ureq::Error::StatusCode(status @ (401 | 403 | 404)) => {
                Error::NotOnHub { url: url.into(), status }
            }
            ureq::Error::Timeout(_) => failed(url, format!("no answer within {} s", patience.as_secs_f32())),
            ureq::Error::Io(error) => failed(url, error),
            error => failed(url, error),
        })
    };
    // The hub describes a large file in a redirect to its storage, so that first answer has to be seen.
    let mut response = request(0)?;
    let hash = |name: &str, digits: usize| {
        let value = response.headers().get(name)?.to_str().ok()?.trim_matches('"');
        (value.len() == digits && value.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| value.to_owned())
    };
    let (commit, sha256) = (hash("x-repo-commit", 40), hash("x-linked-etag", 64));
    if response.status().is_redirection() {
        response = request(MAX_REDIRECTS)?;
    }
    let body = response.into_body();
    Ok(Answer { commit, sha256, bytes: body.content_length(), body: Box::new(body.into_reader()) })
}

fn agent(patience: Duration) -> Agent {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds with no CMake")]
    let crypto = rustls::crypto::ring::default_provider();
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(crypto));
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("scalelab/", env!("CARGO_PKG_VERSION")))
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_resolve(Some(patience))
        .timeout_connect(Some(patience))
        .timeout_recv_response(Some(patience))
        .timeout_per_read(Some(patience));
    config.build().new_agent()
}
