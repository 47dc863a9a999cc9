//! A command's own session with the REST catalog, set up from the properties that Iceberg's client takes.

use bytes::Bytes;
use icestream_core::{Error, ErrorKind, Result};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::catalog::{self, Catalog, LoadedTable, NAMESPACE_SEPARATOR};
use crate::services::{Properties, Services};
use crate::storage::ObjectStorage;

pub struct Session {
    catalog: Catalog,
    /// The config file's, between the catalog's defaults and its overrides.
    properties: Properties,
    token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CatalogConfig {
    defaults: Properties,
    overrides: Properties,
}

impl Session {
    pub async fn open(services: &Services) -> Result<Self> {
        let own = &services.properties;
        let catalog = Catalog::new(own, services.config.timeout)?;
        let mut session = Self { catalog, properties: own.clone(), token: own.get("token").cloned() };
        if let Some(credential) = own.get("credential") {
            session.token = Some(session.fetch_token(credential).await?);
        }
        let warehouse = own.get("warehouse").map(|warehouse| ("warehouse", warehouse));
        let answer = send(session.request(Method::GET, "/v1/config").query(warehouse.as_slice())).await?;
        let CatalogConfig { defaults, overrides } = serde_json::from_slice(&answer)
            .map_err(|_| Error::config("uri is not the address of an Iceberg REST catalog"))?;
        session.properties = defaults.into_iter().chain(own.clone()).chain(overrides).collect();
        Ok(session)
    }

    /// The table's metadata location, and the storage to read it with.
    pub async fn load(&self, services: &Services, levels: &[String]) -> Result<(String, ObjectStorage)> {
        let (namespace, table) = levels.split_at(levels.len() - 1);
        let root = self.properties.get("prefix").map_or("/v1".to_owned(), |prefix| format!("/v1/{prefix}"));
        let separator =
            self.properties.get("namespace-separator").map_or(NAMESPACE_SEPARATOR, String::as_str);
        let path = catalog::table_path(&root, namespace, separator, &table[0]);
        let loaded = LoadedTable::parse(&send(self.request(Method::GET, &path)).await?)?;
        let storage = loaded.storage(&services.buckets, &self.properties);
        Ok((loaded.metadata_location, storage))
    }

    async fn fetch_token(&self, credential: &str) -> Result<String> {
        let setting = |name| self.properties.get(name).map(String::as_str);
        let (id, secret) =
            credential.split_once(':').map_or((None, credential), |(id, secret)| (Some(id), secret));
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", setting("scope").or(Some("catalog"))),
            ("audience", setting("audience")),
            ("resource", setting("resource")),
        ];
        let server = setting("oauth2-server-uri").unwrap_or("/v1/oauth/tokens");
        let answer = send(self.request(Method::POST, server).form(&form)).await;
        let answer = answer.map_err(|error| error.context("cannot exchange credential for a token"))?;
        let token = serde_json::from_slice::<Json>(&answer).unwrap_or_default();
        token["access_token"].as_str().map(str::to_owned).ok_or_else(|| {
            Error::config("the answer to credential has no access_token. Check oauth2-server-uri")
        })
    }

    fn request(&self, method: Method, target: &str) -> RequestBuilder {
        let headers =
            self.properties.iter().filter_map(|(key, value)| Some((key.strip_prefix("header.")?, value)));
        let request = self.catalog.request(method, target);
        let request = headers.fold(request, |request, (name, value)| request.header(name, value));
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }
}

async fn send(request: RequestBuilder) -> Result<Bytes> {
    let response = request.send().await.map_err(catalog::unreachable)?;
    let status = response.status();
    let body = response.bytes().await.map_err(catalog::unreachable)?;
    if status.is_success() {
        return Ok(body);
    }
    let refusal = serde_json::from_slice::<Json>(&body).unwrap_or_default();
    let reason =
        refusal["error"]["message"].as_str().or(refusal["error"].as_str()).unwrap_or("no reason given");
    let kind = if status.is_server_error() { ErrorKind::Unavailable } else { ErrorKind::Config };
    Err(Error::new(kind, format!("the REST catalog answered {status}: {reason}")))
}
