//! What a step changes in the bill.

use serde::{Serialize, Serializer};

/// Something that AWS charges for by the hour or by the month.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// With its instance type.
    KafkaBroker(String),
    /// A GiB.
    KafkaStorage,
    /// A MiB/s.
    KafkaThroughput,
    ServerlessCluster,
    /// With its instance type.
    Instance(String),
    /// A GiB.
    Volume,
    PublicAddress,
    Secret,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cost {
    /// So many more of each item, or fewer. With any item in it, it has yet to be priced.
    Items(Vec<(Item, i64)>),
    /// In a month of 730 hours.
    Cents(i64),
    /// It depends on traffic, or on something else that no plan knows.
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

/// In dollars.
impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.cents() {
            Some(cents) if cents % 100 == 0 => serializer.serialize_i64(cents / 100),
            cents => cents.map(|cents| cents as f64 / 100.0).serialize(serializer),
        }
    }
}
