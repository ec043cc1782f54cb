//! Steps on sockets. An address is `IP:PORT`, or else the path of a socket.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
#[cfg(unix)]
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

use crate::{PATIENCE, Step, done, number};

pub(crate) fn step(words: &[&str]) -> Step {
    Some(match *words {
        #[cfg(unix)]
        ["serve", path] if !path.contains(':') => UnixListener::bind(path).map(|listener| {
            std::thread::spawn(move || listener.incoming().flatten().for_each(greet));
            String::new()
        }),
        #[cfg(unix)]
        ["fetch", path] if !path.contains(':') => UnixStream::connect(path).and_then(first_line),
        #[cfg(unix)]
        ["connect", path] if !path.contains(':') => done(UnixStream::connect(path)),
        ["serve", address] => serve(address),
        ["fetch", address] => connect(number(address)).and_then(first_line),
        ["connect", address] => done(connect(number(address))),
        ["send", address] => done(send(number(address))),
        ["send-to-self"] => done(send_to_self()),
        ["tunnel", target] => tunnel(target),
        _ => return None,
    })
}

/// Answers every connection with `mine`, for as long as this process lives.
fn serve(address: &str) -> io::Result<String> {
    let listener = TcpListener::bind(address)?;
    let bound = listener.local_addr()?;
    std::thread::spawn(move || listener.incoming().flatten().for_each(greet));
    Ok(bound.to_string())
}

fn greet(mut client: impl Write) {
    // A client that only connects has hung up by now.
    let _ = client.write_all(b"mine\n");
}

fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, Duration::from_secs(5))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(stream)
}

fn first_line(stream: impl Read) -> io::Result<String> {
    BufReader::new(stream).lines().next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()))
}

fn send(address: SocketAddr) -> io::Result<usize> {
    UdpSocket::bind((address.ip(), 0))
        .or_else(|_| UdpSocket::bind("0.0.0.0:0"))?
        .send_to(b"x", address)
}

fn send_to_self() -> io::Result<usize> {
    let receiver = UdpSocket::bind("127.0.0.1:0")?;
    receiver.set_read_timeout(Some(PATIENCE))?;
    send(receiver.local_addr()?)?;
    receiver.recv(&mut [0])
}

/// Reaches `target` by SOCKS5 through the proxy that `HTTPS_PROXY` names, and reads a line.
fn tunnel(target: &str) -> io::Result<String> {
    let malformed = || io::Error::from(io::ErrorKind::InvalidInput);
    let url = std::env::var("HTTPS_PROXY").map_err(|_| malformed())?;
    let proxy = url.trim_start_matches("http://").trim_end_matches('/');
    let (secret, proxy) = proxy.rsplit_once('@').unwrap_or(("", proxy));
    let (host, port) = target.rsplit_once(':').ok_or_else(malformed)?;
    let mut stream = connect(proxy.parse().map_err(|_| malformed())?)?;
    let mut exchange = |request: &[&[u8]], reply_length| {
        stream.write_all(&request.concat())?;
        let mut reply = vec![0; reply_length];
        stream.read_exact(&mut reply).map(|()| reply[1])
    };
    if let Some((user, password)) = secret.split_once(':') {
        exchange(&[&[5, 1, 2]], 2)?;
        let lengths = [user.len() as u8, password.len() as u8];
        exchange(&[&[1, lengths[0]], user.as_bytes(), &lengths[1..], password.as_bytes()], 2)?;
    } else {
        exchange(&[&[5, 1, 0]], 2)?;
    }
    let port = number::<u16>(port).to_be_bytes();
    match exchange(&[&[5, 1, 0, 3, host.len() as u8], host.as_bytes(), &port], 10)? {
        0 => first_line(stream),
        _ => Err(io::ErrorKind::PermissionDenied.into()),
    }
}
