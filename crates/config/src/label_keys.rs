//! Keys that look like well-known labels and are not. As custom labels they would restrict nothing.

use spotlevel_core::model::labels::{self, Origin};

use crate::{
    error::{closest, one_slip_from},
    unhonoured::{UNKNOWN_EKS_LABEL, UNKNOWN_LABEL},
    yaml::Field,
};

/// Kubernetes' own domains are open to users, so only a likeness to a known key is suspect there.
pub fn report_if_unknown(key: &str, field: &Field<'_>) {
    let Some((domain, name)) = key.split_once('/') else { return };
    let known = || labels::well_known();
    if known().any(|it| it == key || it == labels::canonical(key)) {
        return;
    }
    let under =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|it| it.is_empty() || it.ends_with('.'));
    let same_name = || known().find(|it| it.split_once('/').is_some_and(|(_, known)| known == name));
    let canonical = labels::canonical(key);
    let describes_machines =
        ["kubernetes.io", "node.kubernetes.io", "topology.kubernetes.io"].contains(&domain);
    let machine_label = |it: &&str| describes_machines && labels::origin(it) != Origin::Custom;
    let meant = one_slip_from(&canonical, known()).or_else(|| same_name().filter(machine_label));
    let row = match meant {
        Some(_) => UNKNOWN_LABEL,
        None if under("karpenter.sh") || under("karpenter.k8s.aws") || canonical != key => UNKNOWN_LABEL,
        None if under("eks.amazonaws.com") => UNKNOWN_EKS_LABEL,
        None => return,
    };
    let nearest = || {
        let name = closest(name, known().filter_map(|it| Some(it.split_once('/')?.1)))?;
        known().find(|it| it.ends_with(&format!("/{name}")))
    };
    let fix = match meant.or_else(nearest) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "remove it, or use a domain of your own".to_owned(),
    };
    field.report(&row, format_args!("`{key}` is not a well-known label, and {}; {fix}", row.note));
}
