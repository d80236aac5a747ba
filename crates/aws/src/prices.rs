//! Spot prices from EC2, and on-demand prices from the Pricing API.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use aws_sdk_ec2::{primitives::DateTime, types::SpotPrice};
use aws_sdk_pricing::{
    operation::get_products::builders::GetProductsFluentBuilder,
    types::{Filter, FilterType},
};
use serde::Deserialize;
use spotlevel_core::model::{OnDemandPrices, SpotPrices, TypeName, UsdPerHour, ZoneName};
use spotlevel_engine::cloud::CloudResult;

use super::{
    Aws,
    paging::{MAX_FILTER_VALUES, all_pages},
};

pub(super) const GET_PRODUCTS: &str = "pricing:GetProducts";

struct Quote {
    since: DateTime,
    zone: ZoneName,
    instance_type: TypeName,
    price: UsdPerHour,
}

pub(super) async fn spot(aws: &Aws, types: &BTreeSet<TypeName>) -> CloudResult<SpotPrices> {
    let mut quotes = Vec::new();
    for batch in Vec::from_iter(types).chunks(MAX_FILTER_VALUES) {
        let request = aws
            .ec2
            .describe_spot_price_history()
            .set_instance_types(Some(batch.iter().map(|name| name.as_str().into()).collect()))
            .product_descriptions("Linux/UNIX")
            .product_descriptions("Linux/UNIX (Amazon VPC)")
            // A history includes the prices in force at its start.
            .start_time(SystemTime::now().into());
        let pages = all_pages(
            "ec2:DescribeSpotPriceHistory",
            |token| request.clone().set_next_token(token).send(),
            |page| (page.spot_price_history().iter().filter_map(quote).collect(), page.next_token),
        );
        quotes.extend(pages.await?);
    }
    // An offering can be quoted twice, and the newer price must be the one that stays.
    quotes.sort_by_key(|quote| quote.since);
    let mut prices = SpotPrices::new();
    for quote in quotes {
        prices.entry(quote.zone).or_default().insert(quote.instance_type, quote.price);
    }
    Ok(prices)
}

fn quote(row: &SpotPrice) -> Option<Quote> {
    Some(Quote {
        since: *row.timestamp()?,
        zone: row.availability_zone()?.into(),
        instance_type: row.instance_type()?.as_str().into(),
        price: price(row.spot_price()?)?,
    })
}

/// Zero stands for a price that is not published.
fn price(text: &str) -> Option<UsdPerHour> {
    text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd > 0.0).map(UsdPerHour)
}

pub(super) async fn on_demand(aws: &Aws) -> CloudResult<OnDemandPrices> {
    let mut prices = OnDemandPrices::new();
    for request in product_requests(aws) {
        let pages = all_pages(
            GET_PRODUCTS,
            |token| request.clone().set_next_token(token).send(),
            |page| (page.price_list().iter().filter_map(|it| listed_price(it)).collect(), page.next_token),
        );
        prices.extend(pages.await?);
    }
    Ok(prices)
}

/// Bare metal is listed apart from the rest.
pub(super) fn product_requests(aws: &Aws) -> Vec<GetProductsFluentBuilder> {
    let Some(client) = &aws.pricing else { return Vec::new() };
    let request = |(family, tenancy)| {
        let terms = [
            ("regionCode", aws.region.as_str()),
            ("productFamily", family),
            ("tenancy", tenancy),
            ("operatingSystem", "Linux"),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
        ];
        let filters = terms.map(|(field, value)| {
            let filter = Filter::builder().r#type(FilterType::TermMatch).field(field).value(value);
            filter.build().expect("every part of the filter is set")
        });
        client.get_products().service_code("AmazonEC2").set_filters(Some(filters.into())).max_results(100)
    };
    [("Compute Instance", "Shared"), ("Compute Instance (bare metal)", "Dedicated")].map(request).into()
}

/// Each entry of a price list is a JSON document of its own.
fn listed_price(entry: &str) -> Option<(TypeName, UsdPerHour)> {
    #[derive(Deserialize)]
    struct Entry {
        product: serde_json::Value,
        terms: Terms,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Terms {
        on_demand: BTreeMap<String, Term>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Term {
        price_dimensions: BTreeMap<String, serde_json::Value>,
    }

    let Entry { product, terms } = serde_json::from_str(entry).ok()?;
    let mut rates = terms.on_demand.values().flat_map(|term| term.price_dimensions.values());
    let price = rates.find_map(|rate| price(rate["pricePerUnit"]["USD"].as_str()?))?;
    Some((product["attributes"]["instanceType"].as_str()?.into(), price))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::pricing_region;

    #[test]
    fn prices_come_from_the_nearest_endpoint_that_quotes_dollars() {
        let regions = ["eu-south-1", "ap-northeast-1", "us-west-2", "us-gov-west-1", "cn-north-1"];
        assert_eq!(
            regions.map(|region| pricing_region(&region.into())),
            [Some("eu-central-1"), Some("ap-south-1"), Some("us-east-1"), None, None]
        );
    }

    #[test]
    fn only_a_positive_number_is_a_price() {
        assert_eq!(price("0.042100"), Some(UsdPerHour(0.0421)));
        assert_eq!(["0.0000000000", "NaN", "inf", "-1", ""].map(price), [None; 5]);
    }
}
