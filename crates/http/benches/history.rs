//! How long the heat map's route takes to answer, on the history in the folder `SPOTLEVEL_HISTORY_DIR`.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
    time::{Duration, Instant},
};

use spotlevel_config::HistorySettings;
use spotlevel_engine::{clock::Clock, history::History, status::Status};
use spotlevel_http::{Access, Server};
use tokio::{net::TcpListener, sync::watch};

#[tokio::main]
async fn main() {
    let dir =
        std::env::var_os("SPOTLEVEL_HISTORY_DIR").expect("SPOTLEVEL_HISTORY_DIR names a recorded history");
    let history =
        History::new(&HistorySettings { dir: Some(dir.into()), keep: Duration::from_hours(32 * 24) });
    let status =
        Status { now: Clock::System.now(), leader: true, history: Some(history), ..Status::default() };
    let (_sender, status) = watch::channel(Arc::new(status));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let _server = Server::start(listener, status, Access::Anyone).unwrap();
    for _ in 0..5 {
        let (started, mut reply) = (Instant::now(), String::new());
        let mut stream = TcpStream::connect(address).unwrap();
        write!(stream, "GET /api/v1/history HTTP/1.0\r\nHost: {address}\r\n\r\n").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        assert!(reply.contains("\"cells\""), "{reply:.500}");
        println!("{} bytes in {:.2?}", reply.len(), started.elapsed());
    }
}
