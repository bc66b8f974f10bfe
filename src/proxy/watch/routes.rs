//! Which requests may be work for the GPU. The lists only spare the well-known ones a trial.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::str::FromStr;

use hyper::{Method, Uri};

use super::Sign;

/// A path that ends so is a health check or only counts tokens, whatever its method.
const CHECKS: &str = "health healthz healthcheck health-check health_check heartbeat live liveness \
    livez metrics ping readiness ready readyz count_tokens input_tokens detokenize tokenize";
/// These and all below them are a server's housekeeping, whatever their method.
const CHORES: &str = "/apply-template /cors-proxy /lora-adapters /models/load /models/unload \
    /props /slots /tools /v1/chat/completions/control /v1/streams/lookup /api/blobs /api/copy \
    /api/create /api/experimental /api/me /api/pull /api/push /api/show /api/signout \
    /wake_up /v1/load_lora_adapter /v1/unload_lora_adapter";
/// These and all below them only tell of the server when they are read. Some infer on a POST.
const LISTS: &str = "/health /models /v1/models /v2/models /api/ps /api/status /api/tags \
    /api/version /docs /info /openapi.json /redoc /stats /status /version /.well-known /_app \
    /assets /static /is_sleeping /load /server_info /v1/responses";
/// So does a path that ends so, under any prefix.
const LIST_NAMES: &str = "info models stats status version";
/// The endings of a web page's files.
const PAGE_FILES: &str = "css html ico js map mjs ttf wasm webmanifest woff woff2";
/// So do files of these types, unless there is a query, from which they may be made.
const PLAIN_FILES: &str = "gif jpeg jpg json png svg txt webp";

/// A path, and all below it.
#[derive(Clone, Debug)]
pub struct PathPrefix(String);

impl FromStr for PathPrefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !text.starts_with('/') || text.contains(['?', '*', ' ']) {
            return Err("write a plain path, such as /admin; it covers all below it");
        }
        Ok(Self(text.trim_end_matches('/').to_owned()))
    }
}

/// The user's exceptions. The longest that matches decides.
#[derive(Clone, Debug, Default)]
pub struct Routes {
    pub ignored: Vec<PathPrefix>,
    pub counted: Vec<PathPrefix>,
}

impl Routes {
    /// Gives None for what is known to be no work.
    pub fn sign(&self, method: &Method, uri: &Uri) -> Option<Sign> {
        if ![Method::GET, Method::POST, Method::PUT, Method::PATCH].contains(method) {
            return None;
        }
        let longest = |prefixes: &[PathPrefix]| {
            prefixes.iter().filter(|it| is_below(uri.path(), &it.0)).map(|it| it.0.len()).max()
        };
        match (longest(&self.counted), longest(&self.ignored)) {
            (None, None) if is_known_to_be_idle(method, uri) => None,
            (None, None) if method == Method::GET && uri.query().is_none() => Some(Sign::Bare),
            (None, None) => Some(Sign::Input),
            (counted, ignored) => (counted > ignored).then_some(Sign::Counted),
        }
    }
}

/// The same for requests of one kind. A part of the path with a digit is taken for an id.
pub fn route_of(method: &Method, uri: &Uri) -> u64 {
    let mut hasher = DefaultHasher::new();
    method.hash(&mut hasher);
    for part in uri.path().split('/') {
        (!part.contains(|it: char| it.is_ascii_digit())).then_some(part).hash(&mut hasher);
    }
    hasher.finish()
}

fn is_known_to_be_idle(method: &Method, uri: &Uri) -> bool {
    let path = uri.path().trim_end_matches('/');
    let name = path.rsplit('/').next().unwrap_or_default();
    let ending = name.rsplit_once('.').map_or("", |(_, ending)| ending);
    let has = |list: &str, word: &str| list.split(' ').any(|it| it == word);
    let covers = |list: &str| list.split(' ').any(|prefix| is_below(path, prefix));

    let is_plain = uri.query().is_none() && (path.is_empty() || has(PLAIN_FILES, ending));
    let is_page = is_plain || has(PAGE_FILES, ending) || covers(LISTS);
    let is_list = has(LIST_NAMES, name) || path.contains("/health/") || has("/v1 /v2", path);
    has(CHECKS, name) || covers(CHORES) || (method == Method::GET && (is_page || is_list))
}

fn is_below(path: &str, prefix: &str) -> bool {
    path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(routes: &Routes, expected: bool, requests: &str) {
        for request in requests.split(", ") {
            let (method, uri) = request.split_once(' ').unwrap();
            let sign = routes.sign(&method.parse().unwrap(), &uri.parse().unwrap());
            assert_eq!(sign.is_some(), expected, "{request}");
        }
    }

    #[test]
    fn inference_counts_on_any_path_and_on_a_get() {
        let requests = "POST /v1/chat/completions, POST /completion, POST /api/chat, POST /, \
            POST /api/embed, POST /v1/messages, POST /v2/models/net/infer, PUT /predictions/net, \
            POST /v1/models/net:predict, GET /predict, GET /?x=1, GET /draw.png?of=cat, \
            POST /healthy-or-not, POST /slots-game, POST /v1/responses";
        check(&Routes::default(), true, requests);
    }

    #[test]
    fn checks_chores_and_pages_do_not() {
        let requests = "GET /, GET /health, GET /health/, GET /v1/health?deep=1, POST /ping, \
            GET /v2/health/ready, GET /metrics, GET /slots, POST /slots/0?action=save, GET /props, \
            GET /v1/models, GET /v1/models/net, POST /tokenize, GET /api/tags, POST /api/show, \
            GET /api/ps, GET /api/version, POST /api/pull, DELETE /api/delete, HEAD /predict, \
            OPTIONS /api/chat, GET /bundle.js?v=2, GET /favicon.ico, GET /logo.png, GET /v2, \
            GET /v1/status, GET /api/v1/models, GET /api/health/db, GET /load, \
            POST /v1/responses/input_tokens, POST /cors-proxy?url=a, GET /v1/responses/resp_1, \
            POST /wake_up, POST /api/experimental/web_search, POST /upstream/net/tokenize";
        check(&Routes::default(), false, requests);
    }

    #[test]
    fn the_longest_of_the_users_paths_decides() {
        let paths = |text: &str| text.split(' ').map(|it| it.parse().unwrap()).collect();
        let routes = Routes { ignored: paths("/ /status/old/"), counted: paths("/status") };
        check(&routes, true, "GET /status, GET /status/older");
        check(&routes, false, "POST /api/chat, GET /status/old, GET /status/old/1, HEAD /status");
    }
}
