//! Instance types as people write them.

use spotlevel_core::model::TypeName;

/// In lower case, if it has the form `FAMILY.SIZE`.
pub fn type_name(text: &str) -> Option<TypeName> {
    let name = text.trim().to_ascii_lowercase();
    let (family, size) = name.split_once('.')?;
    let plain = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    (plain(family) && plain(size)).then(|| name.into())
}
