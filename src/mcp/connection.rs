//! One connection to an MCP server, in whichever revision of the protocol it speaks.

use std::{collections::HashMap, fmt::Write, sync::Arc, time::Duration};

use reqwest::{
    Url,
    header::{HeaderName, HeaderValue},
    redirect::Policy,
};
use rmcp::{
    RoleClient, ServiceError,
    model::{ClientCapabilities, ClientConfig, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle},
    transport::{
        StreamableHttpClientTransport,
        async_rw::AsyncRwTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use tokio::sync::watch;

use super::{
    McpServer,
    mended::{self, MendedHttp},
    process::Process,
    settings,
};

const CONNECT: Duration = Duration::from_secs(10);
/// How long an HTTP server gets to hear that its session is over.
const FAREWELL: Duration = Duration::from_secs(1);
/// An endpoint that replies with plain JSON holds a request open for each call.
const CALLS_AT_ONCE: usize = 256;
const MAX_REDIRECTS: usize = 3;

pub(super) struct Connection {
    pub service: RunningService<RoleClient, ClientConfig>,
    /// Of the arguments of each tool, as they were last listed.
    pub schemas: parking_lot::Mutex<HashMap<String, Arc<serde_json::Value>>>,
    process: Option<Process>,
}

impl Connection {
    /// The error says why not, and may hold a key.
    pub async fn open(name: &str, server: &McpServer, alive: &watch::Receiver<bool>) -> Result<Self, String> {
        if !server.legacy {
            let (preferred_versions, legacy_version) =
                (vec![ProtocolVersion::LATEST], Some(ProtocolVersion::LATEST_WITH_INITIALIZE));
            let newest = ClientLifecycleMode::Auto { preferred_versions, legacy_version };
            if let Ok(connection) = Self::open_with(newest, name, server, alive).await {
                return Ok(connection);
            }
        }
        // Some earlier servers crash at a request that they do not know, so they get a fresh start without it.
        Self::open_with(ClientLifecycleMode::Initialize, name, server, alive).await
    }

    async fn open_with(
        opening: ClientLifecycleMode,
        name: &str,
        server: &McpServer,
        alive: &watch::Receiver<bool>,
    ) -> Result<Self, String> {
        let mut client = ClientConfig::new(ClientCapabilities::default(), super::identity());
        if opening == ClientLifecycleMode::Initialize {
            client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        }
        let Some(program) = &server.command else {
            let service = serve_client_with_lifecycle(client, http(server)?, opening).await;
            return Ok(Self {
                service: service.map_err(|error| refusal(&error))?,
                schemas: Default::default(),
                process: None,
            });
        };
        let (process, output, input) = Process::start(name, server, program, alive.clone())?;
        let transport = AsyncRwTransport::new_client(mended::lines(output, server.most_bytes()), input)
            .with_max_line_length(server.most_bytes());
        match serve_client_with_lifecycle(client, transport, opening).await {
            Ok(service) => Ok(Self { service, schemas: Default::default(), process: Some(process) }),
            Err(error) => Err(format!(
                "{}; {}\nA server inherits no variables: name those that it needs, such as PATH, in `pass_env`",
                refusal(&error),
                process.ending().await.unwrap_or_else(|| "it was stopped".into())
            )),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.service.is_transport_closed() && !self.process.as_ref().is_some_and(Process::has_ended)
    }

    /// Why a request went unanswered.
    pub async fn explain(&self, error: &ServiceError) -> String {
        if let Some(process) = &self.process
            && let Some(ending) = process.ending().await
        {
            return ending;
        }
        match error {
            _ if error.is_authorization_required() => NEEDS_KEY.into(),
            ServiceError::TransportSend(error) => causes(&*error.error),
            // The library ends an event stream with an oversized event as it does one that is cut.
            ServiceError::TransportClosed => "the reply broke off, or is larger than `result_bytes`".into(),
            other => causes(other),
        }
    }

    pub async fn close(mut self) {
        let _ = self.service.close_with_timeout(FAREWELL).await;
    }
}

type HttpError = StreamableHttpError<reqwest::Error>;

pub(super) fn is_too_large(error: &ServiceError) -> bool {
    match error {
        ServiceError::TransportSend(sent) => {
            matches!(sent.error.downcast_ref(), Some(HttpError::ResponseBodyTooLarge { .. }))
        }
        other => matches!(other, ServiceError::ResponseTooLarge { .. }),
    }
}

const NEEDS_KEY: &str = "it wants a valid key: check `key_env`";

fn refusal(error: &ClientInitializeError) -> String {
    match error {
        _ if error.is_authorization_required() => NEEDS_KEY.into(),
        ClientInitializeError::TransportError { error, .. } => causes(&*error.error),
        other => causes(other),
    }
}

fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    if let Some(HttpError::Client(hidden)) = error.downcast_ref() {
        return causes(hidden);
    }
    let mut words = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !words.contains(&cause) {
            let _ = write!(words, ": {cause}");
        }
    }
    words
}

fn http(server: &McpServer) -> Result<StreamableHttpClientTransport<MendedHttp>, String> {
    let url = Url::parse(server.url.as_deref().unwrap_or_default()).map_err(|cause| cause.to_string())?;
    let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .max_concurrent_requests(CALLS_AT_ONCE)
        .max_sse_event_size(server.most_bytes())
        .max_json_response_size(server.most_bytes());
    let mut headers = server.headers.clone();
    match (
        server
            .key_env
            .as_deref()
            .map(|variable| settings::key(variable, "key_env"))
            .transpose()?
            .or(server.key.clone()),
        &server.key_header,
    ) {
        (Some(key), Some(header)) => drop(headers.insert(header.clone(), key)),
        (key, _) => config.auth_header = key,
    }
    let header = |(name, value): (String, String)| {
        let unfit = || format!("the header `{name}` has a character that HTTP does not allow");
        let mut value = HeaderValue::try_from(value).map_err(|_| unfit())?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(&name).map_err(|_| unfit())?, value))
    };
    config.custom_headers = headers.into_iter().map(header).collect::<Result<HashMap<_, _>, String>>()?;
    let client = crate::model::Clients::new(&url, CONNECT).map_err(|error| error.message)?.builder();
    // Many servers send `/mcp` on to `/mcp/`. Another origin must not get the key.
    let within_origin = Policy::custom(move |next| {
        if next.url().origin() == url.origin() && next.previous().len() <= MAX_REDIRECTS {
            next.follow()
        } else {
            next.stop()
        }
    });
    let client = client.redirect(within_origin).build();
    Ok(StreamableHttpClientTransport::with_client(MendedHttp(client.map_err(|cause| causes(&cause))?), config))
}
