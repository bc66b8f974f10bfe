//! A connection to the server. Each client has its own, as it would without the proxy.

use std::io;

use hyper::body::Bytes;
use hyper::client::conn::http1::{Builder, Parts, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;

use super::bodies::Upload;
use super::socket::Socket;
use crate::proxy::ProxySettings;

/// Dropping it closes the connection, which is how a server learns that its client has left.
pub struct Link {
    pub sender: SendRequest<Upload>,
    task: JoinHandle<Option<Parts<TokioIo<Socket>>>>,
}

impl Link {
    pub async fn open(ProxySettings { upstream, limits, .. }: &ProxySettings) -> io::Result<Self> {
        let connecting = TcpStream::connect(upstream.addresses.as_slice());
        let stream = timeout(limits.connect_time, connecting).await??;
        let handshake = Builder::new()
            .preserve_header_case(true)
            .max_buf_size(limits.buffer_bytes)
            .handshake(TokioIo::new(Socket::to_server(stream)));
        let (sender, mut connection) = handshake.await.map_err(io::Error::other)?;
        let task = spawn_local(async move {
            (&mut connection).await.ok()?;
            Some(connection.into_parts())
        });
        Ok(Self { sender, task })
    }

    /// After an upgrade: the connection, and what was read beyond the reply's head.
    pub async fn into_stream(mut self) -> Option<(TcpStream, Bytes)> {
        let Parts { io, read_buf, .. } = (&mut self.task).await.ok()??;
        Some((io.into_inner().stream, read_buf))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}
