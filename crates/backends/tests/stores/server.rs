//! Real servers on loopback. Each starts on first use and dies with this process.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Only this process holds the other end of the input pipe, so the read returns when it is gone.
const TETHER: &str = r#"exec 3<&0; (read -r _ <&3; kill -9 $$) 2>/dev/null & exec "$@" </dev/null 3<&-"#;

pub struct Server {
    pub port: u16,
    certificate: String,
    _process: Child,
}

impl Server {
    pub fn start(kind: &str) -> Self {
        let port = free_port();
        let file = |extension| PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("{kind}.{extension}"));
        let log = std::fs::File::create(file("log")).unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stores/serve.sh");
        let mut command = Command::new("sh");
        command.args(["-c", TETHER, "sh", script, kind, &port.to_string()]).arg(file("pem"));
        let mut process =
            command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            if process.try_wait().unwrap().is_some() {
                panic!("{kind} did not start: {}", std::fs::read_to_string(file("log")).unwrap());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Self { port, certificate: file("pem").display().to_string(), _process: process }
    }

    /// `works` tries a host with a URL's query.
    pub fn check_tls(&self, works: impl Fn(&str, &str) -> bool) {
        let trusted = |mode| format!("sslmode={mode}&sslrootcert={}", self.certificate);
        assert!(works("127.0.0.1", "sslmode=require"));
        assert!(works("localhost", &trusted("verify-full")));
        assert!(works("127.0.0.1", &trusted("verify-ca")));
        assert!(!works("127.0.0.1", &trusted("verify-full")), "the certificate names only localhost");
        assert!(!works("localhost", "sslmode=verify-full"), "the system does not trust the certificate");
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}
