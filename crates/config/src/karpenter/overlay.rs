//! A Karpenter NodeOverlay.

use spotlevel_core::model::{Overlay, Pool, Requirement, Selector, labels};

use crate::{common, error::Problem, unhonoured, yaml::Field};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeOverlay {
    pub name: String,
    /// The highest prevails.
    pub weight: u32,
    overlay: Overlay,
}

pub fn node_overlay(root: &Field<'_>) -> Result<NodeOverlay, Problem> {
    root.pass_over(&["apiVersion", "kind", "status"]);
    let spec = root.get("spec");
    spec.get("price").not_honoured(&unhonoured::OVERLAY_PRICE);
    spec.get("priceAdjustment").not_honoured(&unhonoured::OVERLAY_PRICE);
    let capacity = spec.get("capacity");
    for (name, field) in capacity.entries()? {
        if !name.contains('/') && !name.starts_with("hugepages-") {
            return Err(field.error(
                "an overlay adds only extended resources, such as example.com/fuse or hugepages-2Mi",
            ));
        }
    }
    let requirements = spec.get("requirements").items()?.iter().map(requirement).collect::<Result<_, _>>()?;
    let name = root.get("metadata").entries()?.into_iter().find(|(key, _)| key == "name");
    Ok(NodeOverlay {
        name: name.map(|(_, field)| field.required()).transpose()?.unwrap_or_default(),
        weight: spec.get("weight").or_default()?,
        overlay: Overlay { nodes: Selector(requirements), capacity: common::amounts(capacity.entries()?)? },
    })
}

fn requirement(item: &Field<'_>) -> Result<Requirement, Problem> {
    let (key, operator): (String, String) = (item.get("key").required()?, item.get("operator").required()?);
    let known: Vec<_> = labels::well_known().collect();
    if !known.contains(&labels::canonical(&key).as_str()) {
        item.get("key").refuse_slip(&labels::canonical(&key), &known)?;
    }
    item.check(Requirement::parse(&labels::canonical(&key), &operator, item.get("values").or_default()?))
}

impl NodeOverlay {
    /// The pool's name is settled here, since nodes go without that label while Karpenter has a pool of the name.
    pub fn for_pool(&self, pool: &Pool) -> Option<Overlay> {
        let mut overlay = self.overlay.clone();
        let on_name: Vec<_> = overlay.nodes.0.extract_if(.., |it| it.key == labels::KARPENTER_POOL).collect();
        let covers = on_name.iter().all(|it| it.allows(Some(pool.name.as_str())));
        (covers && !overlay.capacity.is_empty()).then_some(overlay)
    }
}
