//! Replies that AWS should never give, as from a proxy or a broken emulator.

use axum::http::StatusCode;
use spotlevel_aws::Aws;
use spotlevel_core::model::FailureReason;
use spotlevel_engine::cloud::{Cloud, InstanceFilter, NO_ANSWER};

use super::{CLUSTER, REGION, fleet};
use crate::support::wire::sdk_config;

async fn always_answering(status: StatusCode, body: &str) -> Aws {
    let body = body.to_owned();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let app = axum::Router::new().fallback(move || async move { (status, body) });
    tokio::spawn(async { axum::serve(listener, app).await });
    Aws::new(&sdk_config(&url, REGION)).unwrap()
}

#[tokio::test]
async fn a_listing_that_cannot_be_read_whole_is_never_taken_for_an_empty_one() {
    for body in [
        "",
        "<html><body>Please sign in</body></html>",
        "<DescribeInstancesResponse><nextToken>again</nextToken></DescribeInstancesResponse>",
        "<DescribeInstancesResponse><reservationSet><item><instancesSet><item><instanceId>i-1</instanceId>\
         </item></instancesSet></item></reservationSet></DescribeInstancesResponse>",
    ] {
        let cloud = always_answering(StatusCode::OK, body).await;
        let listing = cloud.instances(&InstanceFilter::OwnedBy(CLUSTER.into())).await;
        assert_eq!(listing.map_err(|error| error.code), Err(NO_ANSWER.to_owned()), "{body}");
    }
}

#[tokio::test]
async fn a_gateways_error_or_an_unknown_server_fault_leaves_the_outcome_open() {
    for body in
        ["<html>Bad Gateway</html>", "<Response><Errors><Error><Code>New</Code></Error></Errors></Response>"]
    {
        let cloud = always_answering(StatusCode::BAD_GATEWAY, body).await;
        assert_eq!(cloud.launch(&fleet("a")).await.unwrap_err().reason, FailureReason::Server, "{body}");
    }
}

#[tokio::test]
async fn a_huge_error_is_cut_short() {
    let long = "x".repeat(250_000);
    let error = format!("<Error><Code>{long}</Code><Message>a\n{long}</Message></Error>");
    let body = format!("<Response><Errors>{error}</Errors></Response>");
    let cloud = always_answering(StatusCode::BAD_REQUEST, &body).await;
    let said = cloud.launch(&fleet("a")).await.unwrap_err().with_fix();
    assert!(said.contains("a xxx") && said.len() < 2200, "{}", said.len());
}
