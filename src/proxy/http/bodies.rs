//! A request's body and a reply's. Each chunk is passed on as it comes, and only when the other
//! side has room for it.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use hyper::body::{Body, Bytes, Frame, Incoming, SizeHint};

use super::exchange::Exchange;
use super::peer::{ClientState, Wait};
use crate::proxy::watch::ReplyEnding;

type Polled = Poll<Option<hyper::Result<Frame<Bytes>>>>;

pub struct Upload {
    /// The request's body, if it has one.
    body: Option<Incoming>,
    /// hyper tells the client to continue once the body is first polled, so that waits for this.
    pub permission: Option<Pin<Box<dyn Future<Output = ()>>>>,
    exchange: Rc<Exchange>,
    peer: Rc<ClientState>,
    began: Instant,
}

impl Upload {
    pub fn new(body: Option<Incoming>, exchange: Rc<Exchange>, peer: Rc<ClientState>) -> Self {
        Self { body, permission: None, exchange, peer, began: Instant::now() }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        if let Some(permission) = &mut self.permission {
            ready!(permission.as_mut().poll(context));
            self.permission = None;
        }
        let Some(body) = &mut self.body else { return Poll::Ready(None) };
        let polled = Pin::new(&mut *body).poll_frame(context);
        if is_last(&polled, body) {
            self.exchange.arrive();
        }
        self.exchange.wait_for_client(polled.is_pending());
        if let Wait::Server | Wait::Body(_) = self.peer.wait.get() {
            // Since the upload began, so that a trickle holds no connection for good.
            let wait = if polled.is_pending() { Wait::Body(self.began) } else { Wait::Server };
            self.peer.wait.set(wait);
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

pub struct Download {
    source: BodySource,
    exchange: Rc<Exchange>,
    peer: Rc<ClientState>,
}

pub enum BodySource {
    Server(Incoming),
    /// The proxy's own words.
    Text(Bytes),
    Failed(hyper::Error),
    Ended,
}

impl Download {
    pub fn new(source: BodySource, exchange: Rc<Exchange>, peer: Rc<ClientState>) -> Self {
        let download = Self { source, exchange, peer };
        if download.is_end_stream() {
            download.exchange.end(ReplyEnding::Whole);
        }
        download
    }

    fn poll_server(&mut self, mut body: Incoming, context: &mut Context<'_>) -> Polled {
        let polled = Pin::new(&mut body).poll_frame(context);
        match polled {
            Poll::Ready(Some(Err(error))) => {
                self.exchange.end(ReplyEnding::Cut);
                // On an error hyper drops what it has yet to write, so let it write first.
                self.source = BodySource::Failed(error);
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            Poll::Ready(Some(Ok(ref frame))) => {
                frame.data_ref().inspect(|bytes| self.exchange.read(bytes));
            }
            _ => {}
        }
        if is_last(&polled, &body) {
            self.exchange.end(ReplyEnding::Whole);
        }
        self.source = BodySource::Server(body);
        polled
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        if matches!(self.source, BodySource::Failed(_)) && self.peer.blocked_since.get().is_some() {
            // The socket wakes this task when it has room.
            return Poll::Pending;
        }
        match std::mem::replace(&mut self.source, BodySource::Ended) {
            BodySource::Server(body) => self.poll_server(body, context),
            BodySource::Text(text) => Poll::Ready(Some(Ok(Frame::data(text)))),
            BodySource::Failed(error) => Poll::Ready(Some(Err(error))),
            BodySource::Ended => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            BodySource::Server(body) => body.is_end_stream(),
            source => matches!(source, BodySource::Ended),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            BodySource::Server(body) => body.size_hint(),
            BodySource::Text(text) => SizeHint::with_exact(text.len() as u64),
            BodySource::Failed(_) | BodySource::Ended => SizeHint::default(),
        }
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.peer.wait.set(Wait::Request(Instant::now()));
    }
}

/// hyper polls no further after trailers, or after the last byte of a known length.
fn is_last(polled: &Polled, body: &Incoming) -> bool {
    match polled {
        Poll::Ready(Some(Ok(frame))) => frame.is_trailers() || body.is_end_stream(),
        Poll::Ready(None) => true,
        Poll::Ready(Some(Err(_))) | Poll::Pending => false,
    }
}
