//! A stand-in for the hub on the loopback interface.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use super::Hub;

pub(crate) enum Reply {
    /// Sends these bytes and hangs up.
    Close(Vec<u8>),
    /// Sends these bytes and falls silent.
    Hang(Vec<u8>),
}

/// An HTTP response. `head` is its status, and any headers after that.
pub(crate) fn response(head: &str, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

pub(crate) struct Mock {
    pub endpoint: String,
    /// What `HF_HOME` names.
    pub home: TempDir,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    /// Answers each request by its path.
    pub fn serve(reply_to: impl Fn(&str) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}/", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        std::thread::spawn(move || {
            let mut hanging = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let reply = reply_to(request.split(' ').nth(1).unwrap_or_default());
                log.lock().unwrap().push(request);
                let (Reply::Close(bytes) | Reply::Hang(bytes)) = &reply;
                let _ = stream.write_all(bytes);
                if let Reply::Hang(_) = reply {
                    hanging.push(stream);
                }
            }
        });
        Self { endpoint, home: tempfile::tempdir().unwrap(), requests }
    }

    /// A client whose environment points here, and also holds `more`.
    pub fn hub(&self, more: &[(&str, &str)]) -> Hub {
        let variables = [("HF_ENDPOINT", &*self.endpoint), ("HF_HOME", self.home.path().to_str().unwrap())];
        Hub::from_variables(|name| {
            variables.iter().chain(more).find(|pair| pair.0 == name).map(|pair| pair.1.into())
        })
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}
