//! A real proxy between two sockets that the test holds, and a stand-in for the service.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use jetgov::proxy::{Proxy, ProxyLimits, ProxySettings, Routes, Upstream};
use jetgov_core::outcome::{Loss, Notice};
use jetgov_core::types::{Completion, JobEvent, ServerEvent};
use jetgov_daemon::engine::Request;
use jetgov_daemon::protocol::{self, Call, Reply};

use crate::support::{Board, Process, eventually};

/// Far longer than anything should take.
const PATIENCE: Option<Duration> = Some(Duration::from_secs(45));

pub const GET: &str = "GET /predict HTTP/1.1\r\nHost: a\r\n\r\n";
pub const POST: &str = "POST /api/chat HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n{}";
pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
pub const STREAM: &str =
    "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
pub const TOKEN: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"word\"}}]}\n\n";
pub const LAST_CHUNK: &str = "0\r\n\r\n";

pub fn chunk(text: &str) -> String {
    format!("{:X}\r\n{text}\r\n", text.len())
}

/// One end of a connection.
pub struct Wire(pub TcpStream);

impl Wire {
    pub fn new(stream: TcpStream) -> Self {
        stream.set_read_timeout(PATIENCE).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }

    #[track_caller]
    pub fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        let mut bytes = Vec::new();
        let read = (&self.0).take(text.len() as u64).read_to_end(&mut bytes);
        assert_eq!(String::from_utf8_lossy(&bytes), text, "{read:?}");
    }

    /// `other` gets exactly what this sends.
    #[track_caller]
    pub fn pass(&mut self, text: &str, other: &mut Self) {
        self.send(text);
        other.expect(text);
    }

    #[track_caller]
    pub fn until(&mut self, end: &str) -> String {
        let mut bytes = Vec::new();
        while !bytes.ends_with(end.as_bytes()) {
            let mut byte = [0];
            self.0.read_exact(&mut byte).unwrap();
            bytes.extend(byte);
        }
        String::from_utf8(bytes).unwrap()
    }

    #[track_caller]
    pub fn expect_close(&mut self) {
        let read = self.0.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(read, Ok(0) | Err(ErrorKind::ConnectionReset)), "{read:?}");
    }

    /// Sends `piece` again and again until the connection breaks, or 200 MB have gone.
    pub fn flood(&self, piece: String) -> JoinHandle<()> {
        let mut stream = self.0.try_clone().unwrap();
        thread::spawn(move || {
            let _ =
                (0..(200 << 20) / piece.len()).try_for_each(|_| stream.write_all(piece.as_bytes()));
        })
    }
}

/// A server's port, and the proxy's in front of it.
pub struct Ends {
    pub server: TcpListener,
    pub proxy: SocketAddr,
}

pub fn any_port() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

pub fn dial(address: SocketAddr) -> Wire {
    Wire::new(TcpStream::connect(address).unwrap())
}

impl Ends {
    pub fn client(&self) -> Wire {
        dial(self.proxy)
    }

    #[track_caller]
    pub fn accept(&self) -> Wire {
        self.server.set_nonblocking(true).unwrap();
        Wire::new(eventually("the proxy connects", || self.server.accept().ok()).0)
    }

    /// A client that has sent `request`, and the server's side, which has got just that.
    #[track_caller]
    pub fn ask(&self, request: &str) -> (Wire, Wire) {
        let mut client = self.client();
        client.send(request);
        let mut server = self.accept();
        server.expect(request);
        (client, server)
    }

    #[track_caller]
    pub fn round_trip(&self) -> (Wire, Wire) {
        let (mut client, mut server) = self.ask(POST);
        server.pass(OK, &mut client);
        (client, server)
    }
}

pub struct Rig {
    pub ends: Ends,
    pub process: Process,
    pub board: Board,
}

impl std::ops::Deref for Rig {
    type Target = Ends;

    fn deref(&self) -> &Ends {
        &self.ends
    }
}

impl Rig {
    /// With no board and no service.
    pub fn bare() -> Self {
        Self::start(Board::empty(), "")
    }

    pub fn start(board: Board, flags: &str) -> Self {
        Self::start_with(board, flags, |_| {})
    }

    pub fn start_with(board: Board, flags: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        let server = any_port();
        let mut command = proxy_to(&board, server.local_addr().unwrap(), flags);
        adjust(&mut command);
        let process = board.spawn(&mut command);
        Self { ends: Ends { server, proxy: address_of(&process) }, process, board }
    }

    /// With a stand-in for the service, which has been told that the server is ready.
    pub fn watched(flags: &str) -> (Self, Governor) {
        let board = Board::empty();
        let socket = Governor::socket(&board);
        let rig = Self::start(board, flags);
        (rig, Governor::accept(&socket))
    }

    pub fn peak_memory_kb(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.pid())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse().unwrap()
    }
}

/// For limits that the command line can't set.
pub fn in_process(limits: ProxyLimits) -> (Ends, Proxy) {
    let server = any_port();
    let upstream = Upstream::find(&format!("http://{}", server.local_addr().unwrap())).unwrap();
    let settings = ProxySettings { upstream, routes: Routes::default(), limits };
    let proxy = Proxy::start(any_port(), settings).unwrap();
    (Ends { server, proxy: proxy.address }, proxy)
}

pub fn proxy_to(board: &Board, server: SocketAddr, flags: &str) -> Command {
    board.command(&format!("proxy --listen 127.0.0.1:0 --to http://{server} {flags}"))
}

pub fn address_of(process: &Process) -> SocketAddr {
    eventually("the proxy says where it listens", || {
        process.log().split_once("listening on ")?.1.split_once(',')?.0.parse().ok()
    })
}

pub struct Governor(BufReader<UnixStream>);

impl Governor {
    pub fn socket(board: &Board) -> UnixListener {
        fs::create_dir_all(board.path("run/jetgov")).unwrap();
        let socket = UnixListener::bind(board.path("run/jetgov/jetgov.sock")).unwrap();
        socket.set_nonblocking(true).unwrap();
        socket
    }

    #[track_caller]
    pub fn accept(socket: &UnixListener) -> Self {
        let mut governor = eventually("the proxy asks for a lease", || {
            let mut stream = BufReader::new(socket.accept().ok()?.0);
            stream.get_ref().set_read_timeout(PATIENCE).unwrap();
            let mut line = Vec::new();
            stream.read_until(b'\n', &mut line).unwrap();
            if matches!(protocol::decode_call(&line), Ok(Call::Rejoin { .. })) {
                line.clear();
                stream.read_until(b'\n', &mut line).unwrap();
            }
            matches!(protocol::decode_call(&line), Ok(Call::Lease(_))).then_some(Self(stream))
        });
        let answer = Notice::Lost(Loss::Unavailable("this is a stand-in".to_owned()));
        governor.0.get_mut().write_all(&protocol::encode(&Reply::Notice(answer.into()))).unwrap();
        assert_eq!(governor.event(), ServerEvent::Ready);
        governor
    }

    #[track_caller]
    pub fn event(&mut self) -> ServerEvent {
        loop {
            let mut line = Vec::new();
            self.0.read_until(b'\n', &mut line).unwrap();
            let call = protocol::decode_call(&line).unwrap();
            if let Call::Lease(Request::Job(JobEvent::Server(event))) = call {
                return event;
            }
        }
    }

    #[track_caller]
    pub fn arrival(&mut self) -> Option<u64> {
        match self.event() {
            ServerEvent::Arrival { id: Some(id) } => Some(id),
            other => panic!("{other:?} is no arrival"),
        }
    }

    /// Passes over tokens and retractions.
    #[track_caller]
    pub fn answer(&mut self) -> Completion {
        loop {
            match self.event() {
                ServerEvent::Tokens { .. } | ServerEvent::Retraction => {}
                ServerEvent::Request(answer) => return answer,
                other => panic!("{other:?} is no answer"),
            }
        }
    }
}
