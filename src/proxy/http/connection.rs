//! A client's connection, from its first byte to its close.

use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Instant;

use hyper::body::Bytes;
use hyper::server::conn::http1::{Builder, Parts};
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncWriteExt, copy, copy_bidirectional, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::ProxyState;
use super::forward::ClientSession;
use super::link::Link;
use super::peer::{ClientState, Wait};
use super::socket::Socket;

pub async fn serve(stream: TcpStream, peer: Rc<ClientState>, shared: Rc<ProxyState>) {
    let limits = &shared.settings.limits;
    let socket = Socket::to_client(stream, peer.clone(), limits.stall_time);
    let session = ClientSession::new(shared.clone(), peer.clone());
    let (mut socket, unread, is_clean) = speak_http(socket, &session, &shared).await;

    if let Some(link) = session.link.take().filter(|_| is_clean && session.is_tunnel.get()) {
        peer.wait.set(Wait::Tunnel(Instant::now()));
        let _ = Box::pin(tunnel(socket, unread, link)).await;
    } else if !is_clean && session.is_unframed.get() {
        let _ = socket.stream.set_zero_linger();
    } else {
        peer.wait.set(Wait::Request(Instant::now()));
        tokio::select! {
            _ = timeout(limits.linger_time, linger(&mut socket.stream)) => {}
            () = shared.stopped() => {}
        }
    }
}

/// Gives the socket back, with what was read beyond the last request, and whether all went well.
async fn speak_http(
    socket: Socket,
    session: &ClientSession,
    shared: &ProxyState,
) -> (Socket, Bytes, bool) {
    let limits = &shared.settings.limits;
    let service = service_fn(|request| Box::pin(session.answer(request)));
    let mut connection = Builder::new()
        .preserve_header_case(true)
        .auto_date_header(false)
        .max_buf_size(limits.buffer_bytes)
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head_time)
        .serve_connection(TokioIo::new(socket), service);
    let ended = tokio::select! {
        biased;
        ended = &mut connection => Some(ended),
        () = shared.stopped() => None,
    };
    let ended = match ended {
        Some(ended) => ended,
        None => {
            Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    let Parts { io, read_buf, .. } = connection.into_parts();
    (io.into_inner(), read_buf, ended.is_ok())
}

async fn tunnel(mut client: Socket, from_client: Bytes, link: Link) -> io::Result<()> {
    let Some((mut server, from_server)) = link.into_stream().await else { return Ok(()) };
    server.write_all(&from_client).await?;
    client.write_all(&from_server).await?;
    drop((from_client, from_server));
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// Lets a client that is still sending finish, and then read its answer.
async fn linger(stream: &mut TcpStream) -> io::Result<()> {
    stream.shutdown().await?;
    copy(stream, &mut sink()).await.map(drop)
}
