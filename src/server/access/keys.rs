//! API keys, with their tenants and their rates.

use std::{collections::HashMap, sync::Arc};

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::rate::Rate;
use crate::{
    Address, Result,
    server::{ApiKey, ServerConfig, config::mistake},
};

/// The keys by the first bytes of their digests. A caller cannot steer a digest, so the look-up's time tells nothing of a
/// key, and the whole digest is then compared in constant time.
pub(super) struct Keys(HashMap<[u8; 8], Key>);

pub(super) struct Key {
    digest: [u8; 32],
    pub tenant: Arc<str>,
    pub rate: Rate,
}

fn digest(key: &[u8]) -> ([u8; 8], [u8; 32]) {
    let digest: [u8; 32] = Sha256::digest(key).into();
    (std::array::from_fn(|index| digest[index]), digest)
}

impl Keys {
    pub fn new(config: &ServerConfig) -> Result<Self> {
        let mut keys = HashMap::new();
        for (number, key) in (1..).zip(&config.keys) {
            let faulty = |fault: &str| mistake(format_args!("key {number}: {fault}"));
            let (index, digest) = digest(secret_of(key).map_err(faulty)?.as_bytes());
            Address::within(&key.tenant, "flow", "id").map_err(|misfit| faulty(misfit.message()))?;
            let rate = Rate::new(key.requests_per_minute.unwrap_or(config.requests_per_minute))
                .ok_or_else(|| faulty("`requests_per_minute` must be at least 1"))?;
            if keys.insert(index, Key { digest, tenant: key.tenant.as_str().into(), rate }).is_some() {
                return Err(faulty("it is the same as an earlier key"));
            }
        }
        Ok(Self(keys))
    }

    pub fn find(&self, offered: &str) -> Option<&Key> {
        let (index, digest) = digest(offered.as_bytes());
        self.0.get(&index).filter(|key| key.digest.ct_eq(&digest).into())
    }
}

/// The variable's name stays out of the errors too, since a key is easily pasted in its place.
fn secret_of(key: &ApiKey) -> Result<String, &'static str> {
    let secret = match (&key.key, &key.key_env) {
        (Some(secret), None) => secret.clone(),
        (None, Some(name)) => std::env::var(name).map_err(|_| "the variable that `key_env` names is not set")?,
        _ => return Err("give either `key` or `key_env`"),
    };
    match secret.trim() {
        "" => Err("it is empty"),
        secret if secret.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(secret.to_owned()),
        _ => Err("it may hold only ASCII letters, digits and punctuation, since it travels in a header"),
    }
}
