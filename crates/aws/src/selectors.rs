//! What the selector terms of a node class come to in a request.

use aws_sdk_ec2::types::Filter;
use spotlevel_core::model::{NodeClass, ResourceTerm};
use spotlevel_engine::cloud::{CloudError, NO_MATCH};

use super::tags::{filter, tag_filter};

/// `None` for a term that says nothing, which must not select all that the account has.
pub fn filters(term: &ResourceTerm, id_filter: &str, name_filter: &str) -> Option<Vec<Filter>> {
    let id = term.id.iter().map(|id| filter(id_filter, id));
    let name = term.name.iter().map(|name| filter(name_filter, name));
    let tags = term.tags.iter().map(|(key, value)| tag_filter(key, value));
    Some(id.chain(name).chain(tags).collect::<Vec<_>>()).filter(|filters| !filters.is_empty())
}

pub fn no_match(action: &'static str, class: &NodeClass, what: &str) -> CloudError {
    CloudError::new(action, NO_MATCH, format!("node class `{}` {what}", class.name))
}
