//! The two sockets of a connection, each with what it does about a write that can't be made.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

use super::peer::ClientState;
use crate::proxy::watch::ReplyEnding;

pub struct Socket {
    pub stream: TcpStream,
    side: SocketSide,
}

enum SocketSide {
    Client(ClientSocket),
    Server,
}

struct ClientSocket {
    peer: Rc<ClientState>,
    stall_time: Duration,
    /// Runs while the client takes nothing.
    patience: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    pub fn to_client(stream: TcpStream, peer: Rc<ClientState>, stall_time: Duration) -> Self {
        Self::new(stream, SocketSide::Client(ClientSocket { peer, stall_time, patience: None }))
    }

    pub fn to_server(stream: TcpStream) -> Self {
        Self::new(stream, SocketSide::Server)
    }

    fn new(stream: TcpStream, side: SocketSide) -> Self {
        // Else a token could wait 40 ms for the last one's acknowledgement.
        let _ = stream.set_nodelay(true);
        Self { stream, side }
    }
}

impl ClientSocket {
    fn note_write(&mut self, is_blocked: bool, context: &mut Context<'_>) {
        if is_blocked != self.patience.is_some() {
            self.patience = is_blocked.then(|| Box::pin(sleep(self.stall_time)));
            self.peer.blocked_since.set(is_blocked.then(Instant::now));
            self.peer.exchange().inspect(|exchange| exchange.wait_for_client(is_blocked));
        }
        match self.patience.as_mut().map(|patience| patience.as_mut().poll(context)) {
            Some(Poll::Ready(())) => {
                self.peer.exchange().inspect(|exchange| exchange.end(ReplyEnding::Stalled));
            }
            Some(Poll::Pending) => {}
            None => self.peer.note_bytes(),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if let (SocketSide::Client(client), Poll::Ready(_)) = (&self.side, &read) {
            client.peer.note_bytes();
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, buffers);
        match (&mut self.side, &written) {
            (SocketSide::Client(client), _) => client.note_write(written.is_pending(), context),
            // A server that turns an upload down may close at once. Its answer is still to be read,
            // and reading ends the connection either way.
            (SocketSide::Server, Poll::Ready(Err(_))) => {
                return Poll::Ready(Ok(buffers.iter().map(|buffer| buffer.len()).sum()));
            }
            (SocketSide::Server, _) => {}
        }
        written
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
