//! The web page: the files under `web/`, built into the binary.

use axum::{
    Router,
    extract::OriginalUri,
    http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    response::{IntoResponse, Redirect, Response},
    routing::get,
};

/// The page may load its own files and call its own server. Trusted types make the browser refuse any text as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const INDEX: &str = include_str!("../../web/index.html");

macro_rules! assets {
    ($($name:literal,)*) => { &[$((concat!("/assets/", $name), include_str!(concat!("../../web/assets/", $name)))),*] };
}

/// Each file's route and content.
const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "diagram/diagram.js",
    "diagram/draw.js",
    "diagram/layers.js",
    "dom.js",
    "format.js",
    "frame.js",
    "icon.svg",
    "json.js",
    "key.js",
    "links.js",
    "main.js",
    "pacing.js",
    "parts/controls.js",
    "parts/form.js",
    "parts/icons.js",
    "parts/paged.js",
    "parts/question.js",
    "parts/value.js",
    "parts/widgets.js",
    "run/activity.js",
    "run/buttons.js",
    "run/conversation.js",
    "run/fork.js",
    "run/live.js",
    "run/map.js",
    "run/parts.js",
    "run/search.js",
    "run/step.js",
    "run/timeline.js",
    "styles/base.css",
    "styles/controls.css",
    "styles/conversation.css",
    "styles/diagram.css",
    "styles/layout.css",
    "styles/timeline.css",
    "styles/usage.css",
    "views/chat.js",
    "views/composer.js",
    "views/flows.js",
    "views/inbox.js",
    "views/instance.js",
    "views/past.js",
    "views/pending.js",
    "views/run.js",
    "views/runs.js",
    "views/side.js",
    "views/usage.js",
];

pub(super) fn router() -> Router {
    let files = [("/index.html", INDEX)].into_iter().chain(ASSETS.iter().copied());
    files.fold(Router::new().route("/", get(front_door)), |router, (path, content)| {
        router.route(path, get(async move || file(path, content)))
    })
}

/// The page's links are relative, so that it works under any prefix. From `/ai`, they would miss that prefix.
async fn front_door(OriginalUri(uri): OriginalUri) -> Response {
    match uri.path().rsplit('/').next() {
        Some("") | None => file("/index.html", INDEX),
        Some(prefix) => Redirect::temporary(&format!("./{prefix}/index.html")).into_response(),
    }
}

fn file(path: &str, content: &'static str) -> Response {
    let content_type = match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Or a browser could mix files from before and after an upgrade.
        (CACHE_CONTROL, "no-cache"),
    ];
    (headers, content).into_response()
}

#[cfg(test)]
mod tests {
    use std::path::{Path, PathBuf};

    use tokio::net::TcpListener;

    use super::*;

    fn files_in(folder: &Path) -> Vec<PathBuf> {
        let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
        entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
    }

    #[test]
    fn every_asset_is_built_in() {
        let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("web");
        let mut missing = files_in(&web.join("assets"));
        missing.retain(|file| ASSETS.iter().all(|(route, _)| web.join(&route[1..]) != *file));
        assert_eq!(missing, Vec::<PathBuf>::new());
    }

    #[tokio::test]
    #[allow(deprecated, reason = "a client needs some crypto provider, even for plain HTTP")]
    async fn the_page_finds_its_files_under_a_prefix() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/tools/ai", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().nest("/tools/ai", router())).into_future());
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();

        let page = client.get(url).send().await.unwrap();
        let script = client.get(page.url().join("assets/main.js").unwrap()).send().await.unwrap();

        assert_eq!(page.headers()[CONTENT_SECURITY_POLICY], POLICY);
        assert_eq!(script.headers()[CONTENT_TYPE], "text/javascript; charset=utf-8");
    }
}
