//! Connects to Postgres, with TLS as the URL says.

use icestream_core::{Error, Result};
use native_tls::{Certificate, TlsConnector};
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, NoTls};

use crate::store::{Address, Driver, Tls, explain};

pub struct Settings {
    config: Config,
    tls: Tls,
    root_file: Option<String>,
    pub server: String,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self> {
        let wrong = |why: &str| {
            Error::config(format!(
                "icestream.ledger.url is not valid: {why}. Write it as postgres://user:password@host:5432/database"
            ))
        };
        let Address { url, tls, root_file, server } =
            Address::parse(url, &["postgres", "postgresql"], &wrong)?;
        let mut config: Config = url.as_str().parse().map_err(|error| wrong(&explain(error).to_string()))?;
        let tls = tls.unwrap_or(Tls::Prefer);
        config.ssl_mode(match tls {
            Tls::Disable => SslMode::Disable,
            Tls::Prefer => SslMode::Prefer,
            _ => SslMode::Require,
        });
        if config.get_application_name().is_none() {
            config.application_name("icestream");
        }
        Ok(Self { config, tls, root_file, server })
    }

    fn connector(&self) -> Result<MakeTlsConnector> {
        let mut builder = TlsConnector::builder();
        builder.danger_accept_invalid_certs(self.tls < Tls::VerifyCa);
        builder.danger_accept_invalid_hostnames(self.tls < Tls::VerifyFull);
        if let Some(file) = &self.root_file {
            let pem = std::fs::read(file).map_err(|error| explain(error).context(file))?;
            builder.disable_built_in_roots(true);
            for root in Certificate::stack_from_pem(&pem).map_err(|error| explain(error).context(file))? {
                builder.add_root_certificate(root);
            }
        }
        Ok(MakeTlsConnector::new(builder.build().map_err(explain)?))
    }
}

impl Driver for Settings {
    type Connection = Client;

    async fn connect(&self) -> Result<Client> {
        // Setting up TLS reads all of the system's authorities, which takes longer than connecting.
        if self.tls == Tls::Disable {
            let (client, connection) = self.config.connect(NoTls).await.map_err(explain)?;
            tokio::spawn(connection);
            return Ok(client);
        }
        let (client, connection) = self.config.connect(self.connector()?).await.map_err(explain)?;
        tokio::spawn(connection);
        Ok(client)
    }
}
