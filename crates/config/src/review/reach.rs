//! Narrows a region down to what one pool may launch, and names the step that leaves nothing.

use std::collections::BTreeSet;

use itertools::Itertools;
use spotlevel_core::model::{
    CapacityType, Catalogue, InstanceType, Labels, Operator, Pool, Requirement, ResolvedClass, ZoneName,
    labels::{self, Origin},
};

use super::{Finding, Reach};
use crate::{error::closest, region_of_zone};

/// More values than this are no help in a message.
const MOST_LISTED: usize = 12;

type Labelled<'a> = (&'a InstanceType, Labels);

pub struct Region<'a> {
    catalogue: &'a Catalogue,
    types: Vec<Labelled<'a>>,
}

impl<'a> Region<'a> {
    pub fn new(catalogue: &'a Catalogue) -> Self {
        Self {
            catalogue,
            types: catalogue.types.values().map(|it| (it.as_ref(), labels::of_type(it))).collect(),
        }
    }

    pub fn reach(
        &self,
        pool: &Pool,
        class: Option<&ResolvedClass>,
        warnings: &mut Vec<Finding>,
    ) -> Result<Reach, Finding> {
        let capacity_types = pool.capacity_types();
        if capacity_types.is_empty() {
            let message = "allows neither spot nor on-demand; allow one of them".to_owned();
            return Err(Finding::on(labels::CAPACITY_TYPE, message));
        }
        let mut types = self.matching_types(pool)?;
        warnings.extend(pool.requirements.iter().filter_map(|it| self.unknown_names(it)));
        let mut zones = self.usable_zones(pool, class, warnings)?;

        keep(&mut types, |it| pool.can_boot(it), "can boot its image; allow newer types")?;
        if capacity_types == [CapacityType::Spot] {
            keep(&mut types, |it| it.supports_spot, "is sold as Spot; allow on-demand or other types")?;
        }
        if let Some(class) = class {
            let lack = "has an image of its architecture and GPU; add one to amiSelectorTerms";
            keep(&mut types, |it| class.image_for(it).is_some(), lack)?;
        }
        if !zones.is_empty() {
            let lack = format!("is offered in {}; allow more types or zones", zones.iter().join(" or "));
            keep(&mut types, |it| zones.iter().any(|zone| self.catalogue.offers(zone, &it.name)), &lack)?;
        }
        for zone in
            zones.extract_if(.., |zone| !types.iter().any(|(it, _)| self.catalogue.offers(zone, &it.name)))
        {
            warnings.push(Finding::general(format!(
                "cannot use {zone}, which offers none of its types; allow more types"
            )));
        }
        check_min_values(pool, &types, warnings)?;
        Ok(Reach {
            name: pool.name.clone(),
            priority: pool.priority,
            balance_group: pool.group(),
            zones,
            architectures: types.iter().map(|(it, _)| it.arch).collect(),
            capacity_types,
            instance_types: types.iter().map(|(it, _)| it.name.clone()).collect(),
        })
    }

    fn matching_types(&self, pool: &Pool) -> Result<Vec<&Labelled<'a>>, Finding> {
        let region = &self.catalogue.region;
        let mut types = self.types.iter().collect_vec();
        for requirement in pool.requirements_on(Origin::Type) {
            let before = types.len();
            types.retain(|(_, labels)| requirement.matches(labels));
            if types.is_empty() {
                let cause = self.why_empty(requirement, before);
                let message = format!("matches no instance type in {region}: `{requirement}` {cause}");
                return Err(Finding::on(&requirement.key, message));
            }
        }
        for pattern in &pool.type_patterns {
            keep(&mut types, |it| pattern.permits(&it.name), &format!("passes `{pattern}`; loosen it"))?;
        }
        Ok(types)
    }

    /// Names that match nothing, in a list that may also hold good ones.
    fn unknown_names(&self, Requirement { key, operator }: &Requirement) -> Option<Finding> {
        let (Operator::In(named) | Operator::NotIn(named)) = operator else { return None };
        let (is_wanted, zones) = (matches!(operator, Operator::In(_)), self.catalogue.zones.values());
        let of_types = || self.types.iter().filter_map(|(_, it)| Some(it.get(key)?.as_str())).collect();
        let (what, offered): (_, BTreeSet<&str>) = match key.as_str() {
            labels::INSTANCE_TYPE => ("types", of_types()),
            labels::ARCH => ("architectures", ["amd64", "arm64"].into()),
            labels::CAPACITY_TYPE => ("capacity types", ["on-demand", "reserved", "spot"].into()),
            labels::ZONE_ID => ("zones", zones.map(|it| it.id.as_str()).collect()),
            labels::ZONE if !is_wanted => ("zones", zones.map(|it| it.name.as_str()).collect()),
            "karpenter.k8s.aws/instance-family" if is_wanted => ("families", of_types()),
            "karpenter.k8s.aws/instance-size" if is_wanted => ("sizes", of_types()),
            _ => return None,
        };
        let absent = named.iter().filter(|it| !offered.contains(it.as_str())).join(", ");
        let message = format!("names {what} that {} does not offer: {absent}", self.catalogue.region);
        (!absent.is_empty()).then(|| Finding::on(key, message))
    }

    fn why_empty(&self, requirement: &Requirement, before: usize) -> String {
        let all = || self.types.iter().map(|(_, labels)| labels);
        if all().any(|labels| requirement.matches(labels)) {
            return format!("rules out all {before} that its earlier requirements allow; loosen one of them");
        }
        let values: BTreeSet<&str> =
            all().filter_map(|labels| labels.get(&requirement.key)).map(String::as_str).collect();
        let meant = match &requirement.operator {
            _ if values.is_empty() => {
                closest(&requirement.key, all().flat_map(Labels::keys).map(String::as_str).unique())
            }
            _ if values.len() <= MOST_LISTED => {
                return format!("holds for none; the values there are {}", values.iter().join(", "));
            }
            Operator::In(named) => named.iter().find_map(|name| closest(name, values.iter().copied())),
            _ => None,
        };
        match meant {
            Some(meant) => format!("holds for none; change it (the nearest there is `{meant}`)"),
            None => "holds for none; change or remove it".to_owned(),
        }
    }

    /// Empty only for a pool of Local Zones that this catalogue does not describe.
    fn usable_zones(
        &self,
        pool: &Pool,
        class: Option<&ResolvedClass>,
        warnings: &mut Vec<Finding>,
    ) -> Result<BTreeSet<ZoneName>, Finding> {
        let region = &self.catalogue.region;
        let mut zones: BTreeSet<ZoneName> =
            pool.zones(self.catalogue).map(|zone| zone.name.clone()).collect();
        let named = pool.requirements_on(Origin::Zone).filter(|it| it.key == labels::ZONE).flat_map(|it| {
            match &it.operator {
                Operator::In(names) => names.iter().collect(),
                _ => Vec::new(),
            }
        });
        let (local, unknown): (Vec<_>, Vec<_>) =
            named.filter(|name| !self.catalogue.zones.contains_key(name.as_str())).partition(|name| {
                region_of_zone(name).as_ref() == Some(region) && name.len() > region.as_str().len() + 1
            });
        if zones.is_empty() && pool.required_zones(self.catalogue).next().is_some() {
            let found = pool.subnet_zones.iter().flatten().join(", ");
            let message = format!(
                "has no zone: its node class has subnets only in {found}; add one in a zone of the pool"
            );
            return Err(Finding::on(labels::ZONE, message));
        }
        if zones.is_empty() && local.is_empty() {
            let asked = pool.requirements_on(Origin::Zone).collect_vec();
            let message = format!(
                "has no zone: none in {region} meets `{}`; use some of {}, or choose another region",
                asked.iter().join("` and `"),
                self.catalogue.zones.keys().join(", ")
            );
            return Err(Finding { label: asked.first().map(|it| it.key.clone()), message });
        }
        let mut warn = |message| warnings.push(Finding::on(labels::ZONE, message));
        for name in unknown {
            warn(format!("names {name}, which is not a zone of {region}; remove it"));
        }
        for name in local {
            warn(format!("names the Local Zone {name}, which is known only to an account that has opted in"));
        }
        if let Some(class) = class.filter(|_| !zones.is_empty()) {
            let bare =
                zones.extract_if(.., |zone| class.subnets.iter().all(|it| it.zone != *zone)).join(", ");
            let message =
                format!("has no subnet in {bare}, so nothing launches there; add one to its node class");
            if zones.is_empty() {
                return Err(Finding::on(labels::ZONE, message));
            }
            warnings.extend((!bare.is_empty()).then(|| Finding::on(labels::ZONE, message)));
        }
        Ok(zones)
    }
}

fn keep(
    types: &mut Vec<&Labelled<'_>>,
    wanted: impl Fn(&InstanceType) -> bool,
    lack: &str,
) -> Result<(), Finding> {
    let examples = types.iter().take(3).map(|(it, _)| &it.name).join(", ");
    let more = if types.len() > 3 { ", ..." } else { "" };
    types.retain(|(it, _)| wanted(it));
    if types.is_empty() {
        return Err(Finding::general(format!(
            "can launch nothing: none of its types ({examples}{more}) {lack}"
        )));
    }
    Ok(())
}

fn check_min_values(
    pool: &Pool,
    types: &[&Labelled<'_>],
    warnings: &mut Vec<Finding>,
) -> Result<(), Finding> {
    for (key, least) in pool.min_values.iter().filter(|(key, _)| labels::origin(key) == Origin::Type) {
        let found = types.iter().filter_map(|(_, labels)| labels.get(key)).unique().count();
        let named = |it: &Requirement| {
            it.key == *key && matches!(&it.operator, Operator::In(all) if all.len() >= *least)
        };
        // Types that this catalogue lacks may make up the number.
        if found < *least && !pool.requirements.iter().any(named) {
            let message = format!(
                "needs {least} values of {key}, but its types have {found}; lower minValues or allow more types"
            );
            return Err(Finding::on(key, message));
        }
        let by_size = types
            .iter()
            .filter_map(|(it, labels)| Some(((it.arch, it.vcpus, pool.capacity(it).pods), labels.get(key)?)));
        let most = by_size.unique().counts_by(|(size, _)| size).into_values().max().unwrap_or(0);
        if most < *least {
            let message = format!(
                "launches nothing: it needs {least} values of {key}, but a launch offers types of one architecture and \
                 size, which have at most {most}; lower minValues or allow more types"
            );
            warnings.push(Finding::on(key, message));
        }
    }
    Ok(())
}
