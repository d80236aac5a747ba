//! Which labels Kubernetes accepts, and which of them a kubelet may give its own Node.

use crate::model::labels;

pub fn check_label_key(key: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if is_name(name) && prefix.is_none_or(is_domain) {
        return Ok(());
    }
    Err(format!(
        "`{}` is not a valid key; write an optional lower-case domain and `/`, then {NAME_RULE}",
        key.escape_debug()
    ))
}

pub fn check_label_value(value: &str) -> Result<(), String> {
    if value.is_empty() || is_name(value) {
        return Ok(());
    }
    Err(format!("`{}` is not a valid label value; use {NAME_RULE}", value.escape_debug()))
}

/// A kubelet that is given any other label under Kubernetes' own domains exits at start.
pub fn kubelet_may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let under =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|it| it.is_empty() || it.ends_with('.'));
    !(under("kubernetes.io") || under("k8s.io"))
        || under("node.kubernetes.io")
        || under("kubelet.kubernetes.io")
        || key == labels::HOSTNAME
        || labels::LEGACY_KEYS.iter().any(|(legacy, current)| key == *legacy || key == *current)
}

const NAME_RULE: &str =
    "up to 63 letters, digits, `-`, `_` and `.`, starting and ending with a letter or digit";

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253 && text.split('.').all(|part| is_word(part, plain, "-"))
}

fn is_word(text: &str, plain: fn(char) -> bool, inside: &str) -> bool {
    text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|c| plain(c) || inside.contains(c))
}
