//! What only a real process shows: its variables, its signals, its log and its exit.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::{Arc, mpsc},
};

use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use shift_router::{domain::Api, store::database::Database};
use sqlx::{ConnectOptions, sqlite::SqliteConnectOptions};

use crate::harness::{
    Agent, Rig,
    daemon::{Daemon, eventually, serve_command, spare_address},
};

/// Not a name that the router takes for its own machine, yet one that can only mean loopback.
const PROVIDER: &str = "provider.localhost";

#[tokio::test]
async fn it_logs_json_with_request_ids_answers_the_probe_and_exits_cleanly_on_sigterm() {
    let mut rig = Rig::start("").await;
    rig.front = spare_address();
    let (folder, log) = (rig.data_dir.path().join("own"), rig.data_dir.path().join("log"));
    let config = format!(
        "log.format = 'json'\nproviders.sim = {{ base_url = '{}', api = 'chat' }}
         tiers = {{ fast.routes = ['sim/small'], smart.routes = ['sim/large'] }}",
        rig.sim.url()
    );
    let mut serve = serve_command(&folder, rig.front, &config);
    let router = Daemon::start(serve.stderr(File::create(&log).unwrap()), rig.front).await;
    let is_healthy = || {
        let mut health = Command::new(env!("CARGO_BIN_EXE_shift-router"));
        health.env_clear().env("SHIFT_ROUTER_SERVER__DATA_DIR", &folder);
        health.env("SHIFT_ROUTER_SERVER__LISTEN", rig.front.to_string());
        health.args(["health", "--config"]).arg(folder.join("shift-router.toml"));
        health.output().unwrap().status.success()
    };
    assert!(is_healthy());
    // A failed probe would have the container restarted, into a config that it cannot start with.
    fs::write(folder.join("shift-router.toml"), "not TOML").unwrap();
    assert!(is_healthy());
    let mut agent = Agent::new(Api::Chat, false).header("x-request-id", "job-7");
    assert_eq!(agent.say(&rig, "SIM_SMART private words").await.status, 200);
    assert!(router.stop("TERM").await.success());
    assert!(!is_healthy());

    let log = fs::read_to_string(log).unwrap();
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|it| it["request"] == "job-7" && it["decision"].is_string()), "{log}");
    assert!(!log.contains("private"));
}

#[tokio::test]
async fn rows_that_can_be_stored_nowhere_fail_no_request_and_are_owned_up_to() {
    let mut rig = Rig::start("").await;
    rig.front = spare_address();
    let (folder, log) = (rig.data_dir.path().join("own"), rig.data_dir.path().join("log"));
    let config = format!("providers.sim = {{ base_url = '{}', api = 'chat' }}", rig.sim.url());
    let mut serve = serve_command(&folder, rig.front, &config);
    serve.env("SHIFT_ROUTER_ADMIN_KEY", "admin").stderr(File::create(&log).unwrap());
    fs::write(folder.join("spool"), "a file where the folder should be").unwrap();
    let router = Daemon::start(&mut serve, rig.front).await;
    let database = Database::new(&folder, None).unwrap();
    database.check().await.unwrap();
    let file = SqliteConnectOptions::new().filename(folder.join("ledger.db"));
    let mut lock = file.connect().await.unwrap();
    sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut lock).await.unwrap();

    let mut agent = Agent::new(Api::Chat, false).model("sim/small").header("x-api-key", "admin");
    assert_eq!(agent.say(&rig, "Hello.").await.status, 200);
    let report = async || rig.admin_as("admin", "GET /report", Value::Null).await.1;
    eventually(async || report().await["waiting_rows"].as_u64() > Some(0)).await;
    let status = agent.say(&rig, "router status").await.text;
    assert!(
        status.contains("waiting in memory") && status.contains("rework penalty 3"),
        "{status}"
    );
    assert!(router.stop("TERM").await.success());
    assert!(fs::read_to_string(log).unwrap().contains("rows that could not be stored"));
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn https_proxy_and_a_private_ca_work_and_without_the_ca_the_provider_is_refused() {
    let mut rig = Rig::start("").await;
    let folder = rig.data_dir.path().to_owned();
    let (proxy, tunnels) = start_proxy(issue_certificate(&folder));
    let nowhere = format!("{PROVIDER}:{}", spare_address().port());
    let trusting = format!("server.ca_file = '{}'", folder.join("ca.pem").display());
    for (trust, status) in [(trusting.as_str(), 200), ("", 502)] {
        rig.front = spare_address();
        let config = format!(
            "{trust}\nproviders.far = {{ base_url = 'https://{nowhere}/v1', api = 'chat' }}"
        );
        let mut serve = serve_command(&folder.join("own"), rig.front, &config);
        serve.env("HTTPS_PROXY", format!("http://{proxy}"));
        let _router = Daemon::start(&mut serve, rig.front).await;
        let answered = Agent::new(Api::Chat, false).model("far/model").say(&rig, "hi").await;
        assert_eq!(answered.status, status, "{}", answered.body());
        assert!(answered.body().contains(if status == 200 { "over TLS" } else { "certificate" }));
        assert_eq!(tunnels.try_recv().unwrap(), format!("CONNECT {nowhere} HTTP/1.1"));
    }
}

/// Leaves the authority's certificate in `ca.pem`.
fn issue_certificate(folder: &Path) -> Arc<ServerConfig> {
    let signed = format!(
        "-subj /CN={PROVIDER} -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:{PROVIDER} -addext basicConstraints=CA:FALSE"
    );
    for arguments in ["-subj /CN=test-authority -keyout ca.key -out ca.pem", &signed] {
        let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let arguments = common.split(' ').chain(arguments.split(' '));
        let made = Command::new("openssl").args(arguments).current_dir(folder).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    }
    let chain = vec![CertificateDer::from_pem_file(folder.join("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap();
    let crypto = CryptoProvider::get_default().unwrap().clone();
    let builder = ServerConfig::builder_with_provider(crypto).with_safe_default_protocol_versions();
    builder.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap().into()
}

/// A proxy that plays the provider at the far end of each tunnel, and reports each request line.
fn start_proxy(tls: Arc<ServerConfig>) -> (SocketAddr, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (report, tunnels)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let _ = report.send(read_head(BufReader::new(&client)).remove(0));
            // Fails when the router does not trust the certificate.
            let _ = play_provider(client, tls.clone());
        }
    });
    (address, tunnels)
}

fn play_provider(mut client: TcpStream, tls: Arc<ServerConfig>) -> std::io::Result<u64> {
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut tunnel = StreamOwned::new(ServerConnection::new(tls).unwrap(), client);
    read_head(BufReader::new(&mut tunnel));
    let message = json!({"role": "assistant", "content": "over TLS"});
    let body = json!({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]});
    let (body, kind) = (body.to_string(), "content-type: application/json\r\nconnection: close");
    write!(tunnel, "HTTP/1.1 200 OK\r\n{kind}\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
    std::io::copy(&mut tunnel, &mut std::io::sink())
}

fn read_head(from: impl BufRead) -> Vec<String> {
    from.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}
