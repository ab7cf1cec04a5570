//! Prometheus metrics. A label is a route's pattern, a flow's name, a status or a code, so the series are bounded.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use axum::{
    extract::{MatchedPath, Request},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

use super::{Refusal, Shared, access::Caller};
use crate::{Builder, Error, Event, EventKind, model::Models};

type Labels<const N: usize> = [(&'static str, String); N];

pub(super) struct Metrics {
    registry: Registry,
    requests: Family<Labels<3>, Counter>,
    request_seconds: Family<Labels<1>, Histogram>,
    accepted: Family<Labels<1>, Counter>,
    ended: Family<Labels<3>, Counter>,
    run_seconds: Family<Labels<1>, Histogram>,
    model_calls: Family<Labels<2>, Counter>,
    tokens: Family<Labels<2>, Counter>,
    cost: Family<Labels<1>, Counter<f64>>,
    outages: Family<Labels<1>, Counter>,
    down: Family<Labels<1>, Gauge>,
    instances: Gauge,
    streams: Gauge,
    pub connections: Gauge,
}

/// From a millisecond to about an hour.
fn seconds<const N: usize>() -> Family<Labels<N>, Histogram> {
    Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 23)))
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("flowact");
        let all = &mut registry;
        Self {
            requests: add(all, "http_requests", "Requests answered", Family::default()),
            request_seconds: add(all, "http_request_duration_seconds", "Time until a reply's headers", seconds()),
            accepted: add(all, "runs_accepted", "Messages accepted", Family::default()),
            ended: add(all, "runs_ended", "Runs that ended", Family::default()),
            run_seconds: add(all, "run_duration_seconds", "Time from a run's acceptance to its end", seconds()),
            model_calls: add(all, "model_calls", "Model calls that ended", Family::default()),
            tokens: add(all, "model_tokens", "Tokens that models counted", Family::default()),
            cost: add(all, "model_cost", "The cost of calls whose price is set", Family::default()),
            outages: add(all, "provider_outages", "Times that a provider went down", Family::default()),
            down: add(all, "provider_down", "1 while a provider is down", Family::default()),
            instances: add(all, "live_instances", "Instances in memory", Gauge::default()),
            streams: add(all, "open_streams", "Open event streams", Gauge::default()),
            connections: add(all, "open_connections", "Open connections", Gauge::default()),
            registry,
        }
    }
}

impl Builder {
    /// Counts runs, model calls and tokens for a [`Server`](super::Server)'s `/metrics`, which otherwise shows only
    /// requests and gauges.
    pub fn metrics(self) -> Self {
        let metrics = Arc::<Metrics>::default();
        self.service(metrics.clone()).observer(move |event| metrics.hear(event))
    }
}

impl Metrics {
    pub fn count(&self, Asked { route, method, at }: Asked, status: StatusCode) {
        let route = route.as_ref().map_or("other", MatchedPath::as_str);
        let (status, seconds) = (status.as_u16(), at.elapsed().as_secs_f64());
        tracing::debug!(target: "flowact::server::access", method, route, status, seconds, "request");
        self.request_seconds.get_or_create(&[("route", route.into())]).observe(seconds);
        let labels = [("route", route.into()), ("method", method.into()), ("status", status.to_string())];
        self.requests.get_or_create(&labels).inc();
    }

    fn hear(&self, event: &Event) {
        let flow = || ("flow", event.path.split('/').next().unwrap_or_default().to_owned());
        let model_call = |outcome: &str| self.model_calls.get_or_create(&[flow(), ("outcome", outcome.into())]).inc();
        let is_model = || event.call.rsplit('/').next().is_some_and(|step| step.split(':').next() == Some("@model"));
        match &event.kind {
            EventKind::Accepted { .. } => drop(self.accepted.get_or_create(&[flow()]).inc()),
            EventKind::Failed { .. } if is_model() => drop(model_call("failed")),
            EventKind::Completed { usage, .. } if is_model() => {
                model_call("done");
                for (direction, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
                    self.tokens.get_or_create(&[flow(), ("direction", direction.into())]).inc_by(tokens.unwrap_or(0));
                }
                if let Some(cost) = usage.cost {
                    self.cost.get_or_create(&[flow()]).inc_by(cost);
                }
            }
            EventKind::Run { info, .. } => {
                let code = info.error.as_ref().map(|error| error.code().to_string()).unwrap_or_default();
                self.ended.get_or_create(&[flow(), ("status", info.status.to_string()), ("code", code)]).inc();
                self.run_seconds.get_or_create(&[flow()]).observe(event.at.since(info.accepted_at).as_secs_f64());
            }
            _ => {}
        }
    }
}

/// What is counted and logged of a request. That leaves out its path, headers and body, which hold users' data and keys.
pub(super) struct Asked {
    route: Option<MatchedPath>,
    method: &'static str,
    at: Instant,
}

impl Asked {
    pub fn by(request: &Request) -> Self {
        let known = ["GET", "POST", "PUT", "DELETE"];
        let method = known.into_iter().find(|method| request.method() == method).unwrap_or("other");
        Self { route: request.extensions().get().cloned(), method, at: Instant::now() }
    }
}

pub(super) async fn show(api: Shared, caller: Caller) -> Result<Response, Refusal> {
    if !caller.tenant().is_empty() {
        let why = "the metrics cover all tenants, so they need a key that has no `tenant`";
        return Err(Refusal::new(StatusCode::FORBIDDEN, "forbidden", why));
    }
    let (metrics, mut text) = (&api.metrics, String::new());
    let streams = api.seats.taken();
    for (gauge, count) in [(&metrics.instances, api.runtime.live_instances()), (&metrics.streams, streams)] {
        gauge.set(count.try_into().unwrap_or(i64::MAX));
    }
    for (provider, (outages, is_down)) in api.runtime.service::<Models>()?.outages() {
        let labels = [("provider", provider)];
        metrics.outages.get_or_create(&labels).inner().store(outages, Ordering::Relaxed);
        metrics.down.get_or_create(&labels).set(is_down.into());
    }
    encode(&mut text, &metrics.registry).map_err(Error::failed)?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response())
}
