//! Replies and errors, written in the protocol of their request.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use spotlevel_core::model::FailureReason;
use spotlevel_engine::cloud::CloudError;

use super::request::{Protocol, Request};

pub type Answer = Result<Value, CloudError>;

const CBOR_HEADERS: [(&str, &str); 2] =
    [("content-type", "application/cbor"), ("smithy-protocol", "rpc-v2-cbor")];

pub fn refuse(code: &str, message: impl Into<String>) -> CloudError {
    CloudError::new("", code, message)
}

pub fn write(request: &Request, answer: &Answer) -> Response {
    let operation = request.action.rsplit(':').next().unwrap();
    let document = format!("{operation}Response");
    let result = match answer {
        Ok(result) => result,
        Err(error) => return write_error(request.protocol, error),
    };
    match request.protocol {
        Protocol::Ec2 => xml(&document, result, "item").into_response(),
        Protocol::Query => {
            xml(&document, &json!({format!("{operation}Result"): result}), "member").into_response()
        }
        Protocol::Json => axum::Json(result).into_response(),
        Protocol::Cbor => (CBOR_HEADERS, cbor_map(&[])).into_response(),
    }
}

fn write_error(protocol: Protocol, error: &CloudError) -> Response {
    let status = match error.reason {
        _ if error.code == "DryRunOperation" => StatusCode::PRECONDITION_FAILED,
        FailureReason::Auth => StatusCode::FORBIDDEN,
        FailureReason::Throttled => StatusCode::SERVICE_UNAVAILABLE,
        FailureReason::Server | FailureReason::Capacity => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::BAD_REQUEST,
    };
    let CloudError { code, message, .. } = error;
    let element = json!({"Error": {"Code": code, "Message": message}});
    match protocol {
        Protocol::Ec2 => (status, xml("Response", &json!({"Errors": element}), "item")).into_response(),
        Protocol::Query => (status, xml("ErrorResponse", &element, "member")).into_response(),
        Protocol::Json => (status, axum::Json(json!({"__type": code, "message": message}))).into_response(),
        Protocol::Cbor => {
            (status, CBOR_HEADERS, cbor_map(&[("__type", code), ("message", message)])).into_response()
        }
    }
}

/// A null is left out, and each entry of a list is wrapped in an element named `entry`.
fn xml(name: &str, value: &Value, entry: &str) -> String {
    let content: String = match value {
        Value::Null => return String::new(),
        Value::Object(fields) => fields.iter().map(|(name, value)| xml(name, value, entry)).collect(),
        Value::Array(values) => values.iter().map(|value| xml(entry, value, entry)).collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        scalar => scalar.to_string(),
    };
    format!("<{name}>{content}</{name}>")
}

/// RFC 8949, for a few short texts.
fn cbor_map(entries: &[(&str, &str)]) -> Vec<u8> {
    const MAP: u8 = 0xa0;
    const TEXT_WITH_ONE_BYTE_LENGTH: u8 = 0x78;
    let mut bytes = vec![MAP + entries.len() as u8];
    for text in entries.iter().flat_map(|(key, value)| [key, value]) {
        bytes.extend([TEXT_WITH_ONE_BYTE_LENGTH, text.len().try_into().unwrap()]);
        bytes.extend(text.bytes());
    }
    bytes
}
