//! Prices a plan's steps with on-demand rates from AWS's Price List API.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_sdk_pricing::types::{Filter, FilterType};
use brokerkeeper_core::error::ErrorClass;
use brokerkeeper_core::plan::{Cost, Item};
use brokerkeeper_core::resource::Place;
use brokerkeeper_engine::report::Report;
use serde_json::Value;

use crate::client::{Aws, AwsError, Memo, Session};

const ACTION: &str = "pricing:GetProducts";
/// Only a few regions serve the API, and each has the prices of all regions.
const ENDPOINT_REGION: &str = "us-east-1";
const HOURS_IN_A_MONTH: f64 = 730.0;
/// A private network may have no route to the API, and the plan must not wait long to find that out.
const PATIENCE: Duration = Duration::from_secs(15);

/// A service code, and the attributes to match.
type Query = (&'static str, Vec<(&'static str, String)>);

/// Returns the query for an item, and its usage type without the region code that AWS puts in front.
fn query(item: &Item) -> (Query, String) {
    let of = |service, attributes: &[(&'static str, &str)], usage: &str| {
        ((service, attributes.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()), usage.to_lowercase())
    };
    match item {
        Item::KafkaBroker(instance_type) => of("AmazonMSK", &[], instance_type),
        Item::KafkaStorage => of("AmazonMSK", &[], "Kafka.Storage.GP2"),
        Item::KafkaTieredStorage => of("AmazonMSK", &[], "Kafka.Storage.Tiered"),
        Item::KafkaThroughput => of("AmazonMSK", &[], "Kafka.Throughput"),
        Item::ServerlessCluster => of("AmazonMSK", &[], "KafkaServerless-ClusterHours"),
        Item::ConnectUnit => of("AmazonMSK", &[], "Kafka.mcu.general"),
        Item::Instance(instance_type) => {
            let plain_linux = [("operation", "RunInstances"), ("tenancy", "Shared"), ("capacitystatus", "Used")];
            of(
                "AmazonEC2",
                &[&[("instanceType", instance_type.as_str())], &plain_linux[..]].concat(),
                &format!("BoxUsage:{instance_type}"),
            )
        }
        Item::Volume => {
            of("AmazonEC2", &[("volumeApiName", "gp3"), ("productFamily", "Storage")], "EBS:VolumeUsage.gp3")
        }
        Item::PublicAddress => of("AmazonVPC", &[("group", "VPCPublicIPv4Address")], "PublicIPv4:InUseAddress"),
        Item::Secret => of("AWSSecretsManager", &[("productFamily", "Secret")], "AWSSecretsManager-Secrets"),
    }
}

/// Prices the steps whose items all have a price. Returns a notice if the price list could not be read.
pub async fn price(session: &Session, reports: &mut [Report]) -> Option<String> {
    let mut failure = None;
    for report in reports {
        let Some(region) = &report.region else { continue };
        for step in &mut report.plan.steps {
            let Cost::Items(items) = &step.cost else { continue };
            let mut prices = BTreeMap::new();
            if failure.is_none() {
                match of(session, region, items.iter().map(|(item, _)| item.clone())).await {
                    Ok(read) => prices = read,
                    Err(error) => failure = Some(format!("Prices are left out. {error}")),
                }
            }
            let dollars: Option<f64> =
                items.iter().map(|(item, quantity)| Some(prices.get(item)? * *quantity as f64)).sum();
            step.cost = dollars.map_or(Cost::Unknown, |dollars| Cost::Cents((dollars * 100.0).round() as i64));
        }
    }
    failure
}

/// Returns the dollars a month of those items that have a price in the region.
pub(crate) async fn of(
    session: &Session,
    region: &str,
    items: impl Iterator<Item = Item>,
) -> Result<BTreeMap<Item, f64>, AwsError> {
    let aws = session.at(&Place { region: Some(ENDPOINT_REGION.to_owned()), role: None })?;
    let (lists, mut prices) = (aws.shared::<Memo<(String, Query), BTreeMap<String, f64>>>(), BTreeMap::new());
    for item in items {
        let (query, usage) = query(&item);
        let list = lists.get((region.to_owned(), query.clone()), || read(&aws, region, &query)).await?;
        prices.extend(find(&list, &usage).map(|price| (item, price)));
    }
    Ok(prices)
}

fn find(prices: &BTreeMap<String, f64>, usage: &str) -> Option<f64> {
    let is_it = |name: &str| name == usage || name.split_once('-').is_some_and(|(_, rest)| rest == usage);
    prices.iter().find(|(name, _)| is_it(name)).map(|(_, price)| *price)
}

/// Returns the prices in dollars a month, keyed by usage type in lower case.
async fn read(aws: &Aws, region: &str, (service, attributes): &Query) -> Result<BTreeMap<String, f64>, AwsError> {
    let attributes = attributes.iter().map(|(name, value)| (*name, value.as_str())).chain([("regionCode", region)]);
    let filter = |(name, value)| Filter::builder().r#type(FilterType::TermMatch).field(name).value(value).build().ok();
    let request = aws
        .pricing()
        .get_products()
        .service_code(*service)
        .set_filters(attributes.map(filter).collect())
        .max_results(100);
    let products = aws.read_pages(
        ACTION,
        |token| request.clone().set_next_token(token).send(),
        |page| (page.price_list().iter().filter_map(|product| monthly_price(product)).collect(), page.next_token),
    );
    let too_slow = |_| AwsError::new(ACTION, ErrorClass::Unavailable, "it took too long");
    Ok(tokio::time::timeout(PATIENCE, products).await.map_err(too_slow)??.into_iter().collect())
}

/// Returns a product's usage type and monthly price, or `None` if the price is tiered, not in dollars or not by time.
fn monthly_price(product: &str) -> Option<(String, f64)> {
    let product: Value = serde_json::from_str(product).ok()?;
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let dimensions = terms.filter_map(|term| term["priceDimensions"].as_object());
    let rates: Vec<_> = dimensions.flat_map(|rates| rates.values()).collect();
    let [rate] = rates[..] else { return None };
    let periods = match rate["unit"].as_str()?.to_lowercase().as_str() {
        "hrs" | "hours" | "hour" => HOURS_IN_A_MONTH,
        unit if unit == "secrets" || unit.ends_with("-mo") || unit.ends_with("-month") => 1.0,
        _ => return None,
    };
    let price = rate["pricePerUnit"]["USD"].as_str()?.parse::<f64>().ok().filter(|price| price.is_finite())?;
    Some((product["product"]["attributes"]["usagetype"].as_str()?.to_lowercase(), price * periods))
}
