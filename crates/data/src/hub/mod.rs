//! Files from the Hugging Face hub, kept in the cache that its own clients use.
//!
//! This needs one kind of request, so it is made directly: the official client would more than double the
//! time that the workspace takes to build.

#[cfg(feature = "hub")]
mod http;
#[cfg(all(test, feature = "hub"))]
pub(crate) mod mock;
#[cfg(all(test, feature = "hub"))]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt};

use sha2::{Digest, Sha256};

use crate::files::{stream_atomically, write_atomically};
use crate::progress::{Reporter, Step};
use crate::{Error, Result};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(30);

/// Whether `text` has the form of a repository's id on the hub, `owner/name`.
pub fn is_hub_id(text: &str) -> bool {
    text.split('/').count() == 2 && is_plain_path(text)
}

/// Whether `text` is safe both in an address and as a path under the cache.
fn is_plain_path(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && part.chars().all(is_plain))
}

/// A file of a data set, and what it must hash to.
pub(crate) struct PinnedFile<'a> {
    pub path: &'a str,
    pub sha256: &'a str,
}

/// The hub's answer to a request for a file.
struct Answer {
    commit: Option<String>,
    sha256: Option<String>,
    bytes: Option<u64>,
    body: Box<dyn Read>,
}

#[derive(Clone)]
pub(crate) struct Hub {
    endpoint: String,
    cache: PathBuf,
    #[cfg_attr(not(feature = "hub"), expect(dead_code))]
    token: Option<String>,
    is_offline: bool,
    /// How long the server may stay silent.
    patience: Duration,
}

impl Hub {
    /// Reads the settings that the hub's own clients read, from the environment that `variable` looks up.
    pub fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        let text = |name: &str| variable(name).filter(|value| !value.is_empty());
        let path = |name: &str| text(name).map(PathBuf::from);
        let home = path("HF_HOME").unwrap_or_else(|| {
            let user_cache = path("XDG_CACHE_HOME");
            user_cache
                .unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".cache"))
                .join("huggingface")
        });
        let saved_token = || fs::read_to_string(path("HF_TOKEN_PATH").unwrap_or(home.join("token"))).ok();
        let token = text("HF_TOKEN").or_else(saved_token).map(|token| token.trim().to_owned());
        let is_on = |value: String| matches!(&*value.to_lowercase(), "1" | "on" | "yes" | "true");
        let seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
        Self {
            endpoint: text("HF_ENDPOINT")
                .as_deref()
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/')
                .into(),
            cache: path("HF_HUB_CACHE").unwrap_or(home.join("hub")),
            token: token.filter(|token| !token.is_empty()),
            is_offline: text("HF_HUB_OFFLINE").is_some_and(is_on),
            patience: seconds.map_or(DEFAULT_PATIENCE, |seconds| Duration::from_secs(seconds.into())),
        }
    }

    pub fn with_patience(&self, at_most: Duration) -> Self {
        Self { patience: self.patience.min(at_most), ..self.clone() }
    }

    /// A file of a model's main branch. A cached copy is used without asking whether the branch has moved.
    pub fn model_file(&self, repo: &str, file: &str, reporter: &Reporter) -> Result<PathBuf> {
        if !is_hub_id(repo) || !is_plain_path(file) {
            return Err(Error::BadInput(format!(
                "`{repo}` with `{file}` names no file on the hub, whose ids look like openai-community/gpt2"
            )));
        }
        let folder = self.folder("models", repo);
        let branch = folder.join("refs/main");
        let path_at = |commit: &str| folder.join("snapshots").join(commit).join(file);
        let known = fs::read_to_string(&branch).ok().map(|commit| commit.trim().to_owned());
        if let Some(path) = known.as_deref().map(path_at).filter(|path| path.is_file()) {
            return Ok(path);
        }
        let url = format!("{}/{repo}/resolve/main/{file}", self.endpoint);
        let mut answer = self.get(&url)?;
        // A mirror may not say which commit it served. Moving the branch then would hide the files cached under it.
        let commit = answer.commit.take().or(known).unwrap_or_else(|| "main".into());
        save(&url, answer, &path_at(&commit), reporter)?;
        write_atomically(&branch, commit.as_bytes())?;
        Ok(path_at(&commit))
    }

    /// A file of a data set at a commit. A cached copy that fails its checksum is fetched again.
    pub fn dataset_file(
        &self,
        repo: &str,
        commit: &str,
        file: &PinnedFile,
        reporter: &Reporter,
    ) -> Result<PathBuf> {
        let path = self.folder("datasets", repo).join("snapshots").join(commit).join(file.path);
        let mut hasher = Sha256::new();
        let is_cached = File::open(&path).and_then(|mut cached| io::copy(&mut cached, &mut hasher)).is_ok();
        if !is_cached || format!("{:x}", hasher.finalize()) != file.sha256 {
            let url = format!("{}/datasets/{repo}/resolve/{commit}/{}", self.endpoint, file.path);
            save(&url, Answer { sha256: Some(file.sha256.into()), ..self.get(&url)? }, &path, reporter)?;
        }
        Ok(path)
    }

    fn folder(&self, kind: &str, repo: &str) -> PathBuf {
        self.cache.join(format!("{kind}--{}", repo.replace('/', "--")))
    }

    fn get(&self, url: &str) -> Result<Answer> {
        if self.is_offline {
            return Err(failed(url, "it is not cached, and HF_HUB_OFFLINE is set"));
        }
        #[cfg(feature = "hub")]
        return http::get(url, self.token.as_deref(), self.patience);
        #[cfg(not(feature = "hub"))]
        Err(failed(url, "it is not cached, and this build lacks the `hub` feature"))
    }
}

impl fmt::Debug for Hub {
    /// Leaves out the token.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub")
            .field("endpoint", &self.endpoint)
            .field("cache", &self.cache)
            .finish_non_exhaustive()
    }
}

fn failed(url: &str, problem: impl ToString) -> Error {
    Error::Download { url: url.into(), problem: problem.to_string() }
}

/// Puts the answer's body at `path` if it arrives whole and with the right checksum.
fn save(url: &str, mut answer: Answer, path: &Path, reporter: &Reporter) -> Result<()> {
    stream_atomically(path, |file| {
        let (mut buffer, mut hasher, mut done) = (vec![0; 1 << 16], Sha256::new(), 0);
        loop {
            let read = answer.body.read(&mut buffer);
            let len =
                read.map_err(|error| failed(url, format!("it was cut short after {done} bytes: {error}")))?;
            if len == 0 {
                break;
            }
            hasher.update(&buffer[..len]);
            file.write_all(&buffer[..len]).map_err(Error::io(path))?;
            done += len as u64;
            reporter.report(Step::Download, done, answer.bytes);
        }
        match (answer.sha256, format!("{:x}", hasher.finalize())) {
            (Some(expected), found) if expected != found => {
                Err(Error::WrongChecksum { url: url.into(), expected, found })
            }
            _ => Ok(()),
        }
    })
}
