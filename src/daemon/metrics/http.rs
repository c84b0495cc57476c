//! As much HTTP as a scrape takes: one page, and one request on each connection.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use httparse::{EMPTY_HEADER, Request, Status};
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

pub const PATH: &str = "/metrics";
/// One more ends the oldest, so that silent clients keep nobody out.
const MOST_CONNECTIONS: usize = 64;
const MOST_BYTES: u64 = 8 << 10;
const MOST_HEADERS: usize = 64;

enum Method {
    Get,
    Head,
}

#[derive(Clone, Copy, strum::Display)]
enum Refusal {
    #[strum(serialize = "400 Bad Request")]
    Malformed,
    #[strum(serialize = "404 Not Found")]
    OtherPath,
    #[strum(serialize = "405 Method Not Allowed")]
    OtherMethod,
    #[strum(serialize = "431 Request Header Fields Too Large")]
    TooLarge,
    #[strum(serialize = "500 Internal Server Error")]
    Failed,
}

/// `page` is awaited only for a good request. `patience` is for the request, and for the answer.
pub async fn serve<P>(listener: &TcpListener, patience: Duration, page: impl Fn() -> P)
where
    P: Future<Output = Option<String>> + Send + 'static,
{
    let mut clients = VecDeque::<JoinHandle<io::Result<()>>>::new();
    loop {
        let Ok((client, _)) = listener.accept().await else {
            // Out of descriptors, most likely, which the server's own listener reports.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        clients.retain(|client| !client.is_finished());
        clients.push_back(tokio::spawn(answer(client, patience, page())));
        if clients.len() > MOST_CONNECTIONS {
            clients.pop_front().inspect(|oldest| oldest.abort());
        }
    }
}

async fn answer(
    mut client: TcpStream,
    patience: Duration,
    page: impl Future<Output = Option<String>>,
) -> io::Result<()> {
    let request = timeout(patience, read_request(&mut client)).await??;
    let page = match request {
        Ok(_) => page.await.ok_or(Refusal::Failed),
        Err(refusal) => Err(refusal),
    };
    let (status, body) = match page {
        Ok(text) => ("200 OK".into(), text),
        Err(refusal) => (refusal.to_string(), format!("{refusal}; here is only GET {PATH}\n")),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if matches!(request, Ok(Method::Head)) { "" } else { &body }
    );
    let farewell = async {
        client.write_all(response.as_bytes()).await?;
        client.shutdown().await?;
        // Closing with bytes unread resets the connection, and the answer may be lost with it.
        tokio::io::copy(&mut client.take(MOST_BYTES), &mut tokio::io::sink()).await.map(drop)
    };
    timeout(patience, farewell).await?
}

async fn read_request(client: &mut TcpStream) -> io::Result<Result<Method, Refusal>> {
    let (mut bytes, mut limited) = (Vec::new(), client.take(MOST_BYTES));
    while limited.read_buf(&mut bytes).await? > 0 {
        if let Some(verdict) = judge(&bytes) {
            return Ok(verdict);
        }
    }
    Ok(Err(if limited.limit() == 0 { Refusal::TooLarge } else { Refusal::Malformed }))
}

/// `None` while more is to come.
fn judge(bytes: &[u8]) -> Option<Result<Method, Refusal>> {
    let mut headers = [EMPTY_HEADER; MOST_HEADERS];
    let mut request = Request::new(&mut headers);
    Some(match request.parse(bytes) {
        Ok(Status::Partial) => return None,
        Ok(Status::Complete(_)) => match (request.method?, request.path?.split('?').next()?) {
            ("GET", PATH) => Ok(Method::Get),
            ("HEAD", PATH) => Ok(Method::Head),
            ("GET" | "HEAD", _) => Err(Refusal::OtherPath),
            _ => Err(Refusal::OtherMethod),
        },
        Err(httparse::Error::TooManyHeaders) => Err(Refusal::TooLarge),
        Err(_) => Err(Refusal::Malformed),
    })
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;

    const SCRAPE: &str = "GET /metrics?x=1 HTTP/1.1\r\nHost: head\r\n\r\n";

    async fn start(patience: Duration) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let page = || async { Some("up 1\n".to_owned()) };
        tokio::spawn(async move { serve(&listener, patience, page).await });
        address
    }

    async fn send(address: SocketAddr, request: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream
    }

    /// All that comes before the server hangs up.
    async fn heard(mut stream: TcpStream) -> String {
        let mut text = String::new();
        let _ = timeout(Duration::from_secs(60), stream.read_to_string(&mut text)).await.unwrap();
        text
    }

    #[tokio::test]
    async fn only_a_small_request_for_the_page_gets_it() {
        let address = start(Duration::from_secs(60)).await;
        let long = format!("GET /metrics HTTP/1.1\r\nCookie: {}", "x".repeat(10_000));
        let many = format!("GET /metrics HTTP/1.1\r\n{}\r\n", "A: b\r\n".repeat(65));
        let way_out = "only GET /metrics\n";
        for (request, status, end) in [
            (SCRAPE, "200", "\r\n\r\nup 1\n"),
            ("HEAD /metrics HTTP/1.0\r\n\r\n", "200", "close\r\n\r\n"),
            ("GET / HTTP/1.1\r\n\r\n", "404", way_out),
            ("POST /metrics HTTP/1.1\r\nContent-Length: 9999999999\r\n\r\n", "405", way_out),
            ("\x16\x03\x01", "400", way_out),
            (&long, "431", way_out),
            (&many, "431", way_out),
        ] {
            let answer = heard(send(address, request).await).await;
            assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");
            assert!(answer.ends_with(end), "{answer}");
        }
    }

    #[tokio::test]
    async fn silent_clients_give_way() {
        let (address, mut silent) = (start(Duration::from_secs(3600)).await, Vec::new());
        for _ in 0..MOST_CONNECTIONS {
            silent.push(send(address, "").await);
        }
        assert!(heard(send(address, SCRAPE).await).await.ends_with("up 1\n"));
        assert_eq!(heard(silent.remove(0)).await, "");
    }

    #[tokio::test]
    async fn a_slow_client_is_dropped() {
        let address = start(Duration::from_millis(20)).await;
        assert_eq!(heard(send(address, "GET /met").await).await, "");
    }
}
