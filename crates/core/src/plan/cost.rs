//! What a step changes in the bill.

use serde::{Serialize, Serializer};

/// Something that AWS charges for by the hour or by the month.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// The unit is one broker of this instance type.
    KafkaBroker(String),
    /// The unit is one GiB.
    KafkaStorage,
    /// The unit is one GiB.
    KafkaTieredStorage,
    /// The unit is one MiB/s.
    KafkaThroughput,
    ServerlessCluster,
    /// The unit is one MCU of MSK Connect.
    ConnectUnit,
    /// The unit is one EC2 instance of this type.
    Instance(String),
    /// The unit is one GiB.
    Volume,
    PublicAddress,
    Secret,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cost {
    /// The step adds or removes these quantities, which have yet to be priced.
    Items(Vec<(Item, i64)>),
    /// The bill changes by this much in a month of 730 hours.
    Cents(i64),
    /// The cost depends on traffic, or on something else that no plan knows.
    Unknown,
}

impl Cost {
    pub const NONE: Self = Self::Cents(0);

    pub fn of(item: Item, quantity: impl Into<i64>) -> Self {
        Self::between([], [(item, quantity.into())])
    }

    pub fn between(
        before: impl IntoIterator<Item = (Item, i64)>,
        after: impl IntoIterator<Item = (Item, i64)>,
    ) -> Self {
        let mut net = std::collections::BTreeMap::<Item, i64>::new();
        for (item, quantity) in before.into_iter().map(|(item, quantity)| (item, -quantity)).chain(after) {
            *net.entry(item).or_default() += quantity;
        }
        net.retain(|_, quantity| *quantity != 0);
        if net.is_empty() { Self::NONE } else { Self::Items(net.into_iter().collect()) }
    }

    pub fn cents(&self) -> Option<i64> {
        if let Self::Cents(cents) = self { Some(*cents) } else { None }
    }
}

/// A cost is serialised in dollars, or as null if it has no price.
impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.cents() {
            Some(cents) if cents % 100 == 0 => serializer.serialize_i64(cents / 100),
            cents => cents.map(|cents| cents as f64 / 100.0).serialize(serializer),
        }
    }
}
