//! Steps, holds, admission, ownership and the manifest reader. Internal to brokerkeeper: any release may change it.

pub mod admission;
pub mod annotation;
pub mod error;
mod key;
pub mod lock;
pub mod manifest;
pub mod ownership;
pub mod plan;
pub mod resource;
pub mod text;
