//! Listings that come in pages.

use std::{collections::BTreeSet, error::Error};

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use spotlevel_engine::cloud::CloudResult;

use super::error::{During, unreadable};

/// EC2 refuses a call with more values than this in its filters.
pub(super) const MAX_FILTER_VALUES: usize = 200;

/// `read` gives a page's items and its token. Only a missing or empty token ends a listing: an empty page does not.
///
/// The SDK's paginators take a repeated token for the end, which would pass off part of a listing as the whole.
pub(super) async fn all_pages<Item, Page, Failure, Call>(
    action: &'static str,
    fetch: impl Fn(Option<String>) -> Call,
    read: impl Fn(Page) -> (Vec<Item>, Option<String>),
) -> CloudResult<Vec<Item>>
where
    Call: Future<Output = Result<Page, SdkError<Failure>>>,
    Failure: ProvideErrorMetadata + Error + 'static,
{
    let (mut items, mut followed, mut token) = (Vec::new(), BTreeSet::new(), None);
    loop {
        let (page, next) = read(Box::pin(fetch(token)).await.during(action)?);
        items.extend(page);
        token = next.filter(|next| !next.is_empty());
        match &token {
            None => return Ok(items),
            Some(next) if !followed.insert(next.clone()) => {
                return Err(unreadable(action, "its pages go round in a circle"));
            }
            Some(_) => {}
        }
    }
}
