//! What every request goes through: the log, holds, denials, DryRun and paging.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, mpsc},
    time::Duration,
};

use axum::{
    body::Bytes,
    extract,
    http::{HeaderMap, Uri},
    response::Response,
};
use serde_json::{Value, json};
use spotlevel_sim::SimRegion;
use tokio::sync::oneshot;

use super::{
    ec2,
    launch::Template,
    reply::{self, Answer, refuse},
    request::{Protocol, Request, text},
    services,
};

type Choice = Box<dyn Fn(&Request) -> bool + Send>;

pub struct Server {
    pub region: SimRegion,
    pub url: String,
    state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub log: Vec<Request>,
    pub denials: Vec<Choice>,
    pub templates: BTreeMap<String, Template>,
    /// The path and name of every role's profiles, oldest first. By default a role has one, of its own name.
    pub profiles: Option<Vec<(&'static str, &'static str)>>,
    pub account: u64,
    /// These answer the requests that are signed for their regions.
    pub others: BTreeMap<String, Arc<Server>>,
    traps: Vec<Trap>,
    /// The pages that are still to be asked for, by token.
    pages: BTreeMap<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    BeforeEffect,
    /// It has taken effect, and its reply has not been sent.
    AfterEffect,
}

struct Trap {
    when: When,
    is_chosen: Choice,
    caught: mpsc::Sender<Request>,
    released: oneshot::Receiver<()>,
}

/// One request, stopped on its way. If this is dropped unreleased, it goes no further and gets a server error.
pub struct Hold {
    caught: mpsc::Receiver<Request>,
    release: oneshot::Sender<()>,
}

impl Hold {
    /// Blocks until a request is being held. The limit only keeps a broken test from hanging.
    #[track_caller]
    pub fn wait(&self) -> Request {
        self.caught.recv_timeout(Duration::from_secs(180)).expect("the chosen request arrives")
    }

    /// The request goes on, even if its sender has died.
    pub fn release(self) {
        let _server_has_stopped = self.release.send(());
    }
}

pub async fn handle(
    extract::State(server): extract::State<Arc<Server>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = Request::read(&uri, &headers, &body);
    let other = server.state().others.get(&request.region).cloned();
    let server = other.unwrap_or(server);
    server.state().log.push(request.clone());
    // A call outlives its caller, as at AWS. A long poll does not, or a dead reader would take the next message.
    let outlives_caller = request.action != "sqs:ReceiveMessage";
    let work = async move { reply::write(&request, &server.answer(&request).await) };
    if outlives_caller { tokio::spawn(work).await.unwrap() } else { work.await }
}

impl Server {
    pub fn new(region: SimRegion, url: String) -> Self {
        Self { region, url, state: Mutex::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn hold(&self, when: When, is_chosen: Choice) -> Hold {
        let ((sender, caught), (release, released)) = (mpsc::channel(), oneshot::channel());
        self.state().traps.push(Trap { when, is_chosen, caught: sender, released });
        Hold { caught, release }
    }

    async fn answer(&self, request: &Request) -> Answer {
        self.pass_traps(request, When::BeforeEffect).await?;
        if self.state().denials.iter().any(|is_denied| is_denied(request)) {
            let code = match request.protocol {
                Protocol::Ec2 => "UnauthorizedOperation",
                Protocol::Query => "AccessDenied",
                Protocol::Json | Protocol::Cbor => "AccessDeniedException",
            };
            return Err(refuse(code, format!("You are not authorized to perform: {}", request.action)));
        }
        if request.is_invalid {
            return Err(refuse("InvalidParameterValue", "The batch is empty or too large."));
        }
        if request.is_dry_run() {
            return Err(refuse("DryRunOperation", "Request would have succeeded, but DryRun flag is set."));
        }
        let later_page = self.state().pages.get(text(&request.params["NextToken"])).cloned();
        let answer = match (later_page, request.protocol) {
            (Some(page), _) => Ok(page),
            (None, Protocol::Ec2) => ec2::answer(self, request).await,
            (None, _) => services::answer(self, request).await,
        };
        self.pass_traps(request, When::AfterEffect).await?;
        answer
    }

    async fn pass_traps(&self, request: &Request, when: When) -> Answer {
        let is_sprung = |trap: &mut Trap| trap.when == when && (trap.is_chosen)(request);
        let trap = self.state().traps.extract_if(.., is_sprung).next();
        if let Some(trap) = trap
            && trap.caught.send(request.clone()).is_ok()
        {
            trap.released.await.map_err(|_| refuse("InternalError", "dropped by the test"))?;
        }
        Ok(Value::Null)
    }

    /// The first page of a listing. As at EC2, a page may be empty and yet not be the last: here the second is.
    pub fn paged(&self, request: &Request, field: &str, page_size: usize, items: Vec<Value>) -> Value {
        let token_field = if request.protocol == Protocol::Ec2 { "nextToken" } else { "NextToken" };
        let mut pages: Vec<&[Value]> = items.chunks(page_size).collect();
        if pages.len() != 1 {
            pages.insert(pages.len().min(1), &[]);
        }
        let mut state = self.state();
        // The last token is empty, not absent.
        let mut next = String::new();
        for items in pages[1..].iter().rev() {
            let token = format!("page-{}", state.pages.len());
            state.pages.insert(token.clone(), json!({field: items, token_field: next}));
            next = token;
        }
        json!({field: pages[0], token_field: next})
    }
}
