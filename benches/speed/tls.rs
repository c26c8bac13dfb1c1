//! The provider behind TLS, as every hosted one is.

use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    peers::{nginx, run},
    process::{Process, command, installed, spare_port},
    provider::Provider,
};

pub struct Secured {
    pub base_url: String,
    pub certificate: PathBuf,
    _nginx: Process,
}

pub async fn secure(provider: &Provider) -> Result<Secured> {
    let (home, port) = (TempDir::new()?, spare_port()?);
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
                     -subj /CN=provider -keyout key.pem -out cert.pem \
                     -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    run(command(installed("openssl")?).args(arguments.split(' ')).current_dir(&home))?;
    let listen = format!(
        "listen 127.0.0.1:{port} ssl; ssl_protocols TLSv1.3; keepalive_requests 1000000;
         ssl_certificate cert.pem; ssl_certificate_key key.pem;"
    );
    let mut server = nginx(home.path(), &provider.origin(), &listen)?;
    Ok(Secured {
        base_url: format!("https://127.0.0.1:{port}/v1"),
        certificate: home.path().join("cert.pem"),
        _nginx: Process::start(&mut server, home, port).await?,
    })
}
