//! One client's requests, each passed to the server and answered.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, CONTENT_TYPE, EXPECT, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode, Version};
use log::Level;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::bodies::{BodySource, Download, Upload};
use super::exchange::Exchange;
use super::link::Link;
use super::peer::ClientState;
use super::{ProxyState, headers};
use crate::proxy::watch::{BodyFormat, ReplyEnding, route_of};

/// A used connection that closes this soon after a request was being closed for idleness.
const CROSSING_TIME: Duration = Duration::from_millis(100);

pub struct ClientSession {
    shared: Rc<ProxyState>,
    peer: Rc<ClientState>,
    pub link: Cell<Option<Link>>,
    /// The connection has stopped being HTTP.
    pub is_tunnel: Cell<bool>,
    /// The reply ends when the connection does, so only a reset shows that it was cut.
    pub is_unframed: Cell<bool>,
}

enum Failure {
    Unreachable(io::Error),
    NoAnswer(hyper::Error),
    /// The client gets no answer either.
    HangUp(hyper::Error),
}

impl ClientSession {
    pub fn new(shared: Rc<ProxyState>, peer: Rc<ClientState>) -> Self {
        let (link, is_tunnel, is_unframed) = Default::default();
        Self { shared, peer, link, is_tunnel, is_unframed }
    }

    pub async fn answer(&self, request: Request<Incoming>) -> hyper::Result<Response<Download>> {
        let (mut head, body) = request.into_parts();
        let (version, is_connect) = (head.version, head.method == Method::CONNECT);
        let is_upgrade = headers::asks_for_tunnel(version, &head.headers);
        let sign =
            self.shared.settings.routes.sign(&head.method, &head.uri).filter(|_| !is_upgrade);
        let route = route_of(&head.method, &head.uri);
        let exchange = Rc::new(Exchange::begin(self.shared.clone(), route, sign));
        self.peer.begin(&exchange);
        head.headers = headers::for_next_hop(&head.headers, is_upgrade);

        let (mut head, source) = match self.send(head, body, &exchange).await {
            Ok(response) => response.map(BodySource::Server).into_parts(),
            Err(failure) => {
                exchange.end(ReplyEnding::Refused);
                self.bad_gateway(failure)?.into_parts()
            }
        };
        if head.status.is_success() {
            exchange.expect(BodyFormat::of(&head.headers));
        } else {
            exchange.end(ReplyEnding::Refused);
        }
        let is_tunnel = (is_upgrade && head.status == StatusCode::SWITCHING_PROTOCOLS)
            || (is_connect && head.status.is_success());
        self.is_tunnel.set(is_tunnel);
        head.headers = headers::for_next_hop(&head.headers, is_tunnel);
        if self.shared.is_crowded.get() && !is_tunnel && version == Version::HTTP_11 {
            head.headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }

        let download = Download::new(source, exchange, self.peer.clone());
        let is_unframed = version == Version::HTTP_10 && download.size_hint().exact().is_none();
        self.is_unframed.set(is_unframed);
        // hyper answers in the client's version; naming 1.0 rules keep-alive out.
        head.version = if is_unframed { Version::HTTP_10 } else { Version::HTTP_11 };
        Ok(Response::from_parts(head, download))
    }

    async fn send(
        &self,
        head: Parts,
        body: Incoming,
        exchange: &Rc<Exchange>,
    ) -> Result<Response<Incoming>, Failure> {
        let body = Some(body).filter(|body| !body.is_end_stream());
        let is_bare = body.is_none();
        let repeatable = (is_bare && head.method.is_idempotent()).then(|| head.clone());
        let mut request = self.request(head, body, exchange);

        if let Some(mut link) = self.link.take().filter(|link| link.sender.is_ready()) {
            if is_bare {
                exchange.arrive();
            }
            let sent = Instant::now();
            let mut error = match link.sender.try_send_request(request).await {
                Ok(response) => return Ok(self.keep(link, response)),
                Err(error) => error,
            };
            request = match (error.take_message(), error.into_error(), repeatable) {
                (Some(unsent), ..) => unsent,
                (None, error, _) if error.is_parse() => return Err(Failure::of(error)),
                (None, _, Some(head)) => self.request(head, None, exchange),
                (None, error, None) if sent.elapsed() > CROSSING_TIME => {
                    return Err(Failure::of(error));
                }
                // The server may have acted on it. Whether to ask again is for the client to say,
                // which sees what it would without the proxy.
                (None, error, None) => return Err(Failure::HangUp(error)),
            };
        }
        let mut link = Link::open(&self.shared.settings).await.map_err(Failure::Unreachable)?;
        if is_bare {
            exchange.arrive();
        }
        let response = link.sender.send_request(request).await.map_err(Failure::of)?;
        Ok(self.keep(link, response))
    }

    fn request(
        &self,
        head: Parts,
        body: Option<Incoming>,
        exchange: &Rc<Exchange>,
    ) -> Request<Upload> {
        let expects = head.version == Version::HTTP_11 && head.headers.contains_key(EXPECT);
        let upload = Upload::new(body, exchange.clone(), self.peer.clone());
        let mut request = Request::from_parts(head, upload);
        if expects {
            let continued = Arc::new(Notify::new());
            let notifier = Arc::clone(&continued);
            hyper::ext::on_informational(&mut request, move |_| notifier.notify_one());
            let patience = self.shared.settings.limits.continue_time;
            request.body_mut().permission = Some(Box::pin(async move {
                let _ = timeout(patience, continued.notified()).await;
            }));
        }
        request
    }

    fn keep(&self, link: Link, response: Response<Incoming>) -> Response<Incoming> {
        self.link.set(Some(link));
        if self.shared.is_failing.replace(false) {
            let upstream = &self.shared.settings.upstream;
            self.shared.say(Level::Info, format!("the server at {upstream} answers now"));
        }
        response
    }

    fn bad_gateway(&self, failure: Failure) -> hyper::Result<Response<BodySource>> {
        let upstream = &self.shared.settings.upstream;
        let message = match failure {
            Failure::Unreachable(error) => format!(
                "cannot reach the server at {upstream}: {error}; wait for it to start, or correct \
                 --to"
            ),
            Failure::NoAnswer(error) => {
                format!("the server at {upstream} gave no HTTP answer: {error}; see its log")
            }
            Failure::HangUp(error) => return Err(error),
        };
        // The error has the shape that OpenAI's clients show to their user.
        let error = serde_json::json!({"message": format!("jetgov proxy: {message}"), "code": 502});
        let text = format!("{}\n", serde_json::json!({ "error": error }));
        let level = if self.shared.is_failing.replace(true) { Level::Debug } else { Level::Warn };
        self.shared.say(level, message);

        let mut response = Response::new(BodySource::Text(text.into()));
        *response.status_mut() = StatusCode::BAD_GATEWAY;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(response)
    }
}

impl Failure {
    fn of(error: hyper::Error) -> Self {
        // To hyper, a client's broken upload is its user's fault.
        if error.is_user() { Self::HangUp(error) } else { Self::NoAnswer(error) }
    }
}
