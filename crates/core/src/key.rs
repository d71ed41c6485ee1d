//! The identity of a step, or of anything else that is stored as a hash.

use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

/// A key is a hash of what would happen, and to what. Users store keys in `approved-plan`, so a change to what
/// goes into one makes them approve again.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, derive_more::Display, derive_more::Debug)]
#[display("{}", hex::encode(_0))]
#[debug("{self}")]
pub struct Key([u8; 6]);

impl Key {
    /// # Panics
    ///
    /// It panics for a type that JSON cannot hold. Hashing nothing instead would let one token approve another step.
    pub fn of(parts: impl Serialize) -> Self {
        let hash = Sha256::digest(serde_json::to_vec(&parts).expect("the parts of a key can be written as JSON"));
        Self(std::array::from_fn(|index| hash[index]))
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "the parts of a key"]
    fn parts_that_cannot_be_written_give_no_key() {
        Key::of(std::collections::BTreeMap::from([((1, 2), 3)]));
    }
}
