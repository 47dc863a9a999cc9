//! Asks an OAuth 2 token endpoint for a token, by the client credentials grant. This librdkafka cannot.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use icestream_core::{Error, ErrorKind, Result};
use reqwest::StatusCode;
use reqwest::redirect::Policy;
use serde_json::Value as Json;
use url::Url;

use super::login::JAAS;
use super::settings::{Named, PREFIX, wrong};
use crate::store::explain;
use crate::tls::{Stores, TRUST_FILE};

/// A value's names as a setting, and as an option of the login module: Kafka's own, then Strimzi's.
struct Names(&'static [&'static str], &'static [&'static str]);

const URL: Names = Names(&["sasl.oauthbearer.token.endpoint.url"], &["oauth.token.endpoint.uri"]);
const CLIENT_ID: Names = Names(
    &["sasl.oauthbearer.client.id", "sasl.oauthbearer.client.credentials.client.id"],
    &["clientId", "oauth.client.id"],
);
const SECRET: Names = Names(
    &["sasl.oauthbearer.client.secret", "sasl.oauthbearer.client.credentials.client.secret"],
    &["clientSecret", "oauth.client.secret"],
);
const SCOPE: Names = Names(&["sasl.oauthbearer.scope"], &["scope", "oauth.scope"]);
const AUDIENCE: Names = Names(&[], &["oauth.audience"]);
const EXTENSIONS: &str = "sasl.oauthbearer.extensions";
const URL_ENCODE: &str = "sasl.oauthbearer.header.urlencode";
const AUTHORITIES: &str = "https.ca.location";

/// For a token that does not say.
const ASSUMED_LIFE: Duration = Duration::from_secs(300);
const LONGEST_LIFE: Duration = Duration::from_secs(365 * 24 * 3600);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

pub(super) fn is_setting(name: &str) -> bool {
    [URL, CLIENT_ID, SECRET, SCOPE].iter().any(|names| names.0.contains(&name))
        || [EXTENSIONS, URL_ENCODE, AUTHORITIES, "sasl.oauthbearer.method"].contains(&name)
}

/// It has no `Debug`, because it holds secrets.
pub(super) struct Endpoint {
    url: Url,
    client_id: String,
    secret: String,
    form: Vec<(&'static str, String)>,
    extensions: Vec<(String, String)>,
    stores: Stores,
}

pub(super) struct Token {
    pub value: String,
    pub principal: String,
    /// What the broker is told besides.
    pub extensions: Vec<(String, String)>,
    pub expires: SystemTime,
}

impl Endpoint {
    pub fn new(settings: &Named, options: &Named) -> Result<Self> {
        let find = |Names(as_setting, as_option): &Names| {
            let setting = as_setting.iter().find_map(|name| settings.get(*name));
            setting.or_else(|| as_option.iter().find_map(|name| options.get(*name))).cloned()
        };
        let require = |names: &Names| {
            let why = format!("is not set, and OAUTHBEARER needs it. Set it, or {} in {JAAS}", names.1[0]);
            find(names).ok_or_else(|| wrong(names.0[0], &why))
        };
        let url = Url::parse(&require(&URL)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.ok_or_else(|| wrong(URL.0[0], "must be an address that begins with https:// or http://"))?;
        let encode = |text: String| match settings.get(URL_ENCODE) {
            Some(flag) if flag.eq_ignore_ascii_case("true") => {
                url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
            }
            _ => text,
        };
        let form = [
            ("grant_type", Some("client_credentials".into())),
            ("scope", find(&SCOPE)),
            ("audience", find(&AUDIENCE)),
        ];
        let mut tls: Named = options
            .iter()
            .map(|(name, value)| (name.trim_start_matches("oauth.").to_owned(), value.clone()))
            .collect();
        tls.extend(settings.get(AUTHORITIES).map(|file| (TRUST_FILE.to_owned(), file.clone())));
        Ok(Self {
            url,
            client_id: encode(require(&CLIENT_ID)?),
            secret: encode(require(&SECRET)?),
            form: form.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            extensions: extensions(settings, options)?,
            stores: Stores::read("the token endpoint's ", &tls)?,
        })
    }

    pub fn ask(&self, timeout: Duration) -> Result<Token> {
        let asked_at = SystemTime::now();
        let answer = self.post(timeout)?;
        let value = answer["access_token"].as_str().filter(|value| !value.is_empty());
        let value = value.ok_or_else(|| self.error(ErrorKind::Config, "answered with no access_token"))?;
        let expires = expiry(&answer["expires_in"], value, asked_at).min(asked_at + LONGEST_LIFE);
        if expires <= SystemTime::now() {
            return Err(
                self.error(ErrorKind::Config, "gave a token that has expired by this machine's clock")
            );
        }
        let (principal, extensions) = (self.client_id.clone(), self.extensions.clone());
        Ok(Token { value: value.to_owned(), principal, extensions, expires })
    }

    fn post(&self, timeout: Duration) -> Result<Json> {
        let unreachable = |error: reqwest::Error| {
            let why = explain(error.without_url()).to_string();
            if why.contains("certificate verify failed") {
                let why =
                    format!("is not trusted ({why}). Name its authority's file in {PREFIX}{AUTHORITIES}");
                return self.error(ErrorKind::Config, &why);
            }
            self.error(ErrorKind::Unavailable, &format!("cannot be reached ({why})"))
        };
        // A redirect could take the secret elsewhere.
        let client = self.stores.http_client()?.timeout(timeout).redirect(Policy::none()).build();
        let request =
            client.map_err(unreachable)?.post(self.url.clone()).header("accept", "application/json");
        let request = request.basic_auth(&self.client_id, Some(&self.secret)).form(&self.form);
        let response = request.send().map_err(unreachable)?;
        let status = response.status();
        let body = std::io::BufReader::new(std::io::Read::take(response, MAX_ANSWER_BYTES));
        let answer = match serde_json::from_reader(body) {
            Err(error) if error.is_io() => {
                return Err(self.error(ErrorKind::Unavailable, "broke its answer off"));
            }
            answer => answer.unwrap_or(Json::Null),
        };
        if status.is_success() {
            return Ok(answer);
        }
        if status.is_server_error()
            || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status)
        {
            return Err(self.error(ErrorKind::Unavailable, &format!("answered {status}")));
        }
        // Any more of the answer might repeat what was sent.
        let is_code = |code: &&str| code.starts_with("invalid_") || code.starts_with("un");
        let code = answer["error"].as_str().filter(is_code).filter(|code| !code.contains(&self.secret));
        let code = code.map(|code| format!(", {code}")).unwrap_or_default();
        let why = format!(
            "refused the login ({status}{code}). Check its address, the client's id and secret, and the scope"
        );
        Err(self.error(ErrorKind::Config, &why))
    }

    fn error(&self, kind: ErrorKind, what: &str) -> Error {
        let (origin, path) = (self.url.origin().ascii_serialization(), self.url.path());
        Error::new(kind, format!("Kafka's token endpoint at {origin}{path} {what}"))
    }
}

fn extensions(settings: &Named, options: &Named) -> Result<Vec<(String, String)>> {
    let of_module = options.iter().filter_map(|(name, value)| {
        let name = name.strip_prefix("extension_").or_else(|| name.strip_prefix("oauth.sasl.extension."))?;
        Some(Some((name, value.as_str())))
    });
    let listed = settings.get(EXTENSIONS).into_iter().flat_map(|list| list.split(','));
    let pairs = of_module.chain(listed.map(|pair| pair.split_once('=')));
    let pairs = pairs.map(|pair| pair.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())));
    pairs.collect::<Option<_>>().ok_or_else(|| wrong(EXTENSIONS, "must be written as name=value,name=value"))
}

/// The broker goes by the token's own claim. The answer's duration serves a token that is opaque.
fn expiry(expires_in: &Json, token: &str, asked_at: SystemTime) -> SystemTime {
    let after = |start: SystemTime, seconds: &Json| {
        let seconds = seconds.as_f64().or_else(|| seconds.as_str()?.parse().ok())?;
        start.checked_add(Duration::try_from_secs_f64(seconds).ok()?)
    };
    let claimed = token.split('.').nth(1).and_then(|claims| {
        let claims = BASE64_URL_SAFE_NO_PAD.decode(claims.trim_end_matches('=')).ok()?;
        after(SystemTime::UNIX_EPOCH, &serde_json::from_slice::<Json>(&claims).ok()?["exp"])
    });
    claimed.into_iter().chain(after(asked_at, expires_in)).min().unwrap_or(asked_at + ASSUMED_LIFE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn strimzis_options_and_listed_extensions_are_taken() {
        let named =
            |pairs: &[(&str, &str)]| -> Named { pairs.iter().map(|it| (it.0.into(), it.1.into())).collect() };
        let settings = named(&[(URL_ENCODE, "true"), (EXTENSIONS, "cluster=a, pool=b")]);
        let options = named(&[
            ("oauth.token.endpoint.uri", "https://login.invalid/token"),
            ("oauth.client.id", "a:b"),
            ("oauth.client.secret", "c+d"),
            ("oauth.audience", "kafka"),
        ]);
        let endpoint = Endpoint::new(&settings, &options).unwrap();
        assert_eq!([endpoint.client_id, endpoint.secret], ["a%3Ab", "c%2Bd"]);
        assert_eq!(endpoint.form[1], ("audience", "kafka".into()));
        assert_eq!(endpoint.extensions, [("cluster".into(), "a".into()), ("pool".into(), "b".into())]);
    }

    #[test]
    fn a_token_ends_at_the_earlier_of_its_claim_and_the_stated_duration() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let jwt = format!("e30.{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1100}"#));
        for (expires_in, token, end) in [
            (json!(60), &*jwt, 1060),
            (json!(600), &jwt, 1100),
            (json!(null), &jwt, 1100),
            (json!("600"), "opaque", 1600),
            (json!(1e300), "a.b.c", 1300),
            (json!(-1), "opaque", 1300),
        ] {
            assert_eq!(expiry(&expires_in, token, at(1000)), at(end), "{expires_in} {token}");
        }
    }
}
