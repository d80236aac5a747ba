//! The snapshot's format: gzipped JSON that describes each type once, however many zones offer it.

use std::{collections::BTreeMap, io, sync::Arc};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};

use crate::model::{Catalogue, InstanceType, RegionName, TypeName, Zone};

#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// In order of name.
    types: Vec<Arc<InstanceType>>,
    regions: BTreeMap<RegionName, Vec<ZoneOfferings>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct ZoneOfferings {
    zone: Zone,
    /// Positions in `types`.
    offered: Vec<usize>,
}

impl Snapshot {
    pub fn of(catalogues: &[Catalogue]) -> Self {
        let by_name: BTreeMap<_, _> = catalogues.iter().flat_map(|catalogue| &catalogue.types).collect();
        let types: Vec<_> = by_name.into_values().cloned().collect();
        let zones = |catalogue: &Catalogue| {
            let offerings = |zone: &Zone| ZoneOfferings {
                zone: zone.clone(),
                offered: (0..types.len())
                    .filter(|at| catalogue.offers(&zone.name, &types[*at].name))
                    .collect(),
            };
            catalogue.zones.values().map(offerings).collect()
        };
        let regions = catalogues.iter().map(|it| (it.region.clone(), zones(it))).collect();
        Self { types, regions }
    }

    /// The same catalogues always give the same bytes.
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        io::Write::write_all(&mut encoder, &serde_json::to_vec(self)?)?;
        encoder.finish()
    }

    pub fn decode(bytes: &[u8]) -> io::Result<Self> {
        Ok(serde_json::from_str(&io::read_to_string(GzDecoder::new(bytes))?)?)
    }

    pub fn regions(&self) -> impl Iterator<Item = &RegionName> {
        self.regions.keys()
    }

    /// Adds the types that it lacks altogether, in the zones that it has.
    pub fn completed_by(&self, others: &[Catalogue]) -> Self {
        let is_new = |name: &TypeName| self.types.binary_search_by(|it| it.name.cmp(name)).is_err();
        let mut all: Vec<_> = self.regions().filter_map(|region| self.catalogue(region)).collect();
        for other in others {
            let Some(own) = all.iter_mut().find(|own| own.region == other.region) else { continue };
            for zone in other.zones.values() {
                let Some(own_zone) = own.zone_by_id(&zone.id).map(|it| it.name.clone()) else { continue };
                for (name, it) in &other.types {
                    if is_new(name) && other.offers(&zone.name, name) {
                        own.types.insert(name.clone(), it.clone());
                        own.offered.entry(own_zone.clone()).or_default().insert(name.clone());
                    }
                }
            }
        }
        Self::of(&all)
    }

    pub fn catalogue(&self, region: &RegionName) -> Option<Catalogue> {
        let zones = self.regions.get(region)?;
        let types_of =
            |zone: &ZoneOfferings| zone.offered.iter().map(|at| &self.types[*at]).collect::<Vec<_>>();
        let names_of = |zone| types_of(zone).into_iter().map(|it| it.name.clone()).collect();
        Some(Catalogue {
            region: region.clone(),
            zones: zones.iter().map(|it| (it.zone.name.clone(), it.zone.clone())).collect(),
            types: zones.iter().flat_map(types_of).map(|it| (it.name.clone(), it.clone())).collect(),
            offered: zones.iter().map(|it| (it.zone.name.clone(), names_of(it))).collect(),
        })
    }
}
