//! The Price List API: `GetProducts`, with on-demand prices. Those of us-east-1 stand for every region.

use serde_json::{Value, json};

use crate::wire::{Answer, DEFAULT_REGION, Protocol, Refusal, Request, merge};
use crate::world::{Call, Region, Route};

const REGIONS_WITH_THE_API: &[&str] = &["us-east-1", "eu-central-1", "ap-south-1"];
/// In units of `large`.
const SIZES: &[(&str, f64)] = &[
    ("large", 1.0),
    ("xlarge", 2.0),
    ("2xlarge", 4.0),
    ("4xlarge", 8.0),
    ("8xlarge", 16.0),
    ("12xlarge", 24.0),
    ("16xlarge", 32.0),
    ("24xlarge", 48.0),
];
const BROKERS: &[(&str, f64)] = &[("Kafka.m5", 0.21), ("Kafka.m7g", 0.204), ("Express.m7g", 0.408)];
const INSTANCES: &[(&str, f64)] = &[
    ("t3.micro", 0.0104),
    ("t3.small", 0.0208),
    ("t3.medium", 0.0416),
    ("t4g.micro", 0.0084),
    ("t4g.small", 0.0168),
    ("t4g.medium", 0.0336),
];

struct Product {
    usage: String,
    unit: &'static str,
    dollars: f64,
    attributes: Value,
}

fn product(usage: &str, unit: &'static str, dollars: f64, attributes: Value) -> Product {
    Product { usage: usage.to_owned(), unit, dollars, attributes }
}

fn products(service: &str) -> Option<Vec<Product>> {
    let broker = |usage: &str, dollars| product(usage, "hours", dollars, json!({"operation": "RunBroker"}));
    let instance = |&(name, dollars): &(&str, f64)| {
        let attributes =
            json!({"instanceType": name, "operation": "RunInstances", "tenancy": "Shared", "capacitystatus": "Used"});
        product(&format!("BoxUsage:{name}"), "Hrs", dollars, attributes)
    };
    Some(match service {
        "AmazonMSK" => (BROKERS.iter())
            .flat_map(|(family, large)| {
                SIZES.iter().map(move |(size, units)| broker(&format!("{family}.{size}"), large * units))
            })
            .chain([
                broker("Kafka.t3.small", 0.0456),
                product("Kafka.Storage.GP2", "GB-Mo", 0.10, json!({"operation": "RunVolume"})),
                product("Kafka.Storage.Tiered", "GB-Mo", 0.06, json!({"operation": "RunVolume"})),
                product("Kafka.Throughput", "MiBps-Mo", 0.08, json!({})),
                product("Kafka.mcu.general", "hours", 0.11, json!({"operation": "RunConnect"})),
                product("KafkaServerless-ClusterHours", "hours", 0.75, json!({"operation": "Serverless"})),
            ])
            .collect(),
        "AmazonEC2" => (INSTANCES.iter().map(instance))
            .chain([product(
                "EBS:VolumeUsage.gp3",
                "GB-Mo",
                0.08,
                json!({"volumeApiName": "gp3", "productFamily": "Storage"}),
            )])
            .collect(),
        "AmazonVPC" => vec![product("PublicIPv4:InUseAddress", "Hrs", 0.005, json!({"group": "VPCPublicIPv4Address"}))],
        "AWSSecretsManager" => {
            vec![product("AWSSecretsManager-Secrets", "Secrets", 0.40, json!({"productFamily": "Secret"}))]
        }
        _ => return None,
    })
}

pub fn route(request: &Request) -> Option<Route> {
    let is_served = request.target == "AWSPriceListService.GetProducts"
        && REGIONS_WITH_THE_API.contains(&request.place.region.as_str());
    is_served.then(|| Route {
        action: "GetProducts".to_owned(),
        resource: String::new(),
        protocol: Protocol::Json,
        handler: get_products,
    })
}

fn get_products(_: &mut Region, call: &mut Call) -> Answer {
    let (asked, service) = (&call.request.json, call.request.required_text("ServiceCode")?);
    let invalid = |message: &str| Refusal::new(400, "InvalidParameterException", message);
    let filters: Vec<(&str, &str)> = (asked["Filters"].as_array().into_iter().flatten())
        .map(|filter| filter["Field"].as_str().zip(filter["Value"].as_str()).filter(|_| filter["Type"] == "TERM_MATCH"))
        .collect::<Option<_>>()
        .ok_or_else(|| invalid("A filter has a Type, a Field and a Value."))?;
    let region = filters.iter().find(|(field, _)| *field == "regionCode").map_or(DEFAULT_REGION, |(_, region)| region);
    let all = products(service).ok_or_else(|| invalid("The service code is not known."))?;
    let matches =
        |product: &Value| filters.iter().all(|(field, value)| product["product"]["attributes"][field] == *value);
    let found: Vec<String> = all
        .iter()
        .map(|product| product.listed(service, region))
        .filter(matches)
        .map(|product| product.to_string())
        .collect();
    let size = Some(asked["MaxResults"].as_u64().unwrap_or(100) as usize).filter(|size| (1..=100).contains(size));
    let size = size.ok_or_else(|| invalid("MaxResults must be from 1 to 100."))?;
    let first = asked["NextToken"].as_str().and_then(|token| token.parse().ok()).unwrap_or(0).min(found.len());
    let end = found.len().min(first + size);
    Ok(
        json!({"FormatVersion": "aws_v1", "PriceList": found[first..end], "NextToken": (end < found.len()).then(|| end.to_string())}),
    )
}

impl Product {
    fn listed(&self, service: &str, region: &str) -> Value {
        // As in USE1 and EUW1. EC2's usage types in us-east-1 have none.
        let code: String =
            region.split('-').zip([2, 1, 1]).flat_map(|(part, length)| part.chars().take(length)).collect();
        let prefix =
            if service == "AmazonEC2" && region == DEFAULT_REGION { String::new() } else { code.to_uppercase() + "-" };
        let mut attributes = json!({"servicecode": service, "regionCode": region, "usagetype": prefix + &self.usage});
        merge(&mut attributes, &self.attributes);
        let rate = json!({"unit": self.unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": format!("{:.10}", self.dollars)}});
        json!({
            "serviceCode": service,
            "product": {"sku": "SKU", "attributes": attributes},
            "terms": {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": rate}}}},
        })
    }
}
