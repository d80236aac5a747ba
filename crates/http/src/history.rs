//! `/api/v1/history`: a heat map as JSON, or the rows as CSV.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use spotlevel_core::{
    catalogue::{WIDEST_REGION, embedded_market},
    model::{Arch, Catalogue, duration},
};
use spotlevel_engine::{
    history::{FORMAT_VERSION, HeatMap, History, ReadError, Selection},
    recording::Signal,
    status::Status,
};
use tokio::sync::Semaphore;

use super::{ApiError, Live, follower};

/// Reading a month takes a core for a moment, so readers take turns.
static TURN: Semaphore = Semaphore::const_new(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    format: Format,
    #[serde(deserialize_with = "some_duration")]
    last: Option<Duration>,
    zone: Option<String>,
    #[serde(rename = "type")]
    subject: Option<String>,
    signal: Option<Signal>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Csv,
}

fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration::deserialize(deserializer).map(Some)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply {
    now: Timestamp,
    simulated: bool,
    format_version: u32,
    /// Whether it is in `history.dir`, and so outlasts the process.
    stored: bool,
    keep_seconds: u64,
    #[serde(flatten)]
    heat_map: HeatMap,
}

pub async fn show(State(live): State<Live>, request: Result<Query<Request>, QueryRejection>) -> Response {
    let status = live.now();
    let Some(history) = status.history.clone().filter(|_| status.leader) else {
        return follower::refusal(&status);
    };
    let request = match request {
        Ok(Query(request)) => request,
        Err(rejection) => return failure(StatusCode::BAD_REQUEST, rejection.body_text()),
    };
    let turn = TURN.acquire().await;
    let read = tokio::task::spawn_blocking(move || {
        // Held here, since the read goes on when its client has gone.
        let _turn = turn;
        answer(&history, request, &status)
    });
    match read.await {
        Ok(Ok(response)) => response,
        Ok(Err(error @ ReadError::TooLarge)) => failure(StatusCode::BAD_REQUEST, error.to_string()),
        Ok(Err(error)) => failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        Err(error) => failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

fn answer(history: &History, request: Request, status: &Status) -> Result<Response, ReadError> {
    let Request { format, last, zone, subject, signal } = request;
    let selection = Selection { last, zone, subject, signal };
    Ok(match format {
        Format::Csv => {
            let name = if status.simulated { "spotlevel-simulated.csv" } else { "spotlevel-history.csv" };
            let headers = [
                (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
                (header::CONTENT_DISPOSITION, format!("attachment; filename={name}")),
            ];
            (headers, history.csv(&selection, status.now)?).into_response()
        }
        Format::Json => Json(Reply {
            now: status.now,
            simulated: status.simulated,
            format_version: FORMAT_VERSION,
            stored: history.folder().is_some(),
            keep_seconds: history.keep().as_secs(),
            heat_map: history
                .heat_map(&selection, status.now, |signal, name| arch_of(status, signal, name))?,
        })
        .into_response(),
    })
}

/// Rows do not hold it, since the recordings' format has no such column.
fn arch_of(status: &Status, signal: Signal, name: &str) -> Option<Arch> {
    static EMBEDDED: LazyLock<Option<Arc<Catalogue>>> =
        LazyLock::new(|| Some(embedded_market(&WIDEST_REGION.into()).ok()?.catalogue));
    let report = &status.capacity;
    if signal == Signal::Score {
        let in_use = report.zones.iter().find(|row| row.profile.as_str() == name);
        // No profile is in use until AWS answers, but those that spotlevel makes are named like `arm64-general`.
        return in_use.map(|row| row.arch).or_else(|| name.split_once('-')?.0.parse().ok());
    }
    let measured = report.offerings.iter().find(|row| row.offering.instance_type.as_str() == name);
    measured.map(|row| row.arch).or_else(|| Some(EMBEDDED.as_ref()?.types.get(name)?.arch))
}

fn failure(code: StatusCode, error: String) -> Response {
    (code, Json(ApiError { error })).into_response()
}
