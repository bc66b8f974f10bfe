//! The headers that are about one connection, and so are not passed on.

use hyper::header::{
    CONNECTION, CONTENT_LENGTH, HOST, HeaderName, HeaderValue, TE, TRANSFER_ENCODING, UPGRADE,
};
use hyper::{HeaderMap, Version};

/// Whether a request asks for an upgrade that is passed on. One to HTTP/2, which Java's client
/// offers with every request, would hide the requests.
pub fn asks_for_tunnel(version: Version, headers: &HeaderMap) -> bool {
    let is_http2 = |protocol: &str| protocol.eq_ignore_ascii_case("h2c");
    version == Version::HTTP_11
        && headers.contains_key(UPGRADE)
        && !items(headers, UPGRADE).any(is_http2)
        && items(headers, CONNECTION).any(|item| item.eq_ignore_ascii_case("upgrade"))
}

/// Drops the headers of one hop, and keeps the order of the rest. Those that frame a body stay, as
/// hyper frames it again by them.
pub fn for_next_hop(headers: &HeaderMap, is_upgrade: bool) -> HeaderMap {
    let passes = |name: &HeaderName, value: &HeaderValue| match *name {
        CONTENT_LENGTH | TRANSFER_ENCODING | HOST => true,
        CONNECTION | UPGRADE => is_upgrade,
        TE => value.as_bytes().eq_ignore_ascii_case(b"trailers"),
        _ if name == "keep-alive" || name == "proxy-connection" => false,
        _ => !items(headers, CONNECTION).any(|item| item.eq_ignore_ascii_case(name.as_str())),
    };
    let passed = headers.iter().filter(|(name, value)| passes(name, value));
    passed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split(',')).map(str::trim)
}
