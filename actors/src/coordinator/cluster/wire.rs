//! A command on its way to another node, and its receipt on the way back. Either may arrive twice.

use std::sync::Arc;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::{Bus, Cluster};
use crate::{
    Address, Code, Error, Id, Result,
    command::{Command, Delivery, Receipt, Responder},
    journal::{Lease, NodeId},
};

/// Marks a body that is only the id of a parcel. No JSON begins with it.
const PARCEL: &[u8] = b"@";
/// A message's secrets follow its body, and so are never in a parcel. No JSON holds this byte bare.
const BEFORE_SECRETS: u8 = b'\n';

#[derive(Serialize, Deserialize)]
struct Envelope {
    /// The instance's address with its tenant.
    address: String,
    /// A node that was paused finds old commands. It serves only those that were meant for the lease that it has now.
    fence: u64,
    command: Command,
}

/// `None` if the node does not hold the instance under that lease.
type Response = Option<Result<Receipt>>;

impl Cluster {
    pub(super) async fn send(&self, bus: &dyn Bus, to: &Address, lease: Lease, command: &Command) -> Result<Response> {
        let envelope = Envelope { address: to.qualified().into(), fence: lease.fence, command: command.clone() };
        let mut secrets = Vec::new();
        if let Command::Deliver(Delivery { secrets: Some(held), .. }) = command {
            secrets.push(BEFORE_SECRETS);
            serde_json::to_writer(&mut secrets, held).map_err(garbled)?;
        }
        let mut body = self.pack(bus.max_bytes().saturating_sub(secrets.len()), &envelope).await?;
        body.extend(secrets);
        let wait = self.directory.lease_time() / 2;
        let late = |_| Error::new(Code::Store, format_args!("no reply came in {wait:?}"));
        self.unpack(&timeout(wait, bus.request(lease.node, body)).await.map_err(late)??).await
    }

    /// Serves the commands to this node, side by side. A sender has one at a time under way to an instance.
    pub(super) async fn serve(self: &Arc<Self>, bus: &Arc<dyn Bus>, node: NodeId) {
        let mut requests = bus.requests(node);
        while let Some((body, respond)) = requests.next().await {
            let (cluster, bus) = (self.clone(), bus.clone());
            actix::spawn(async move {
                let response = cluster.receive(&body).await.transpose();
                cluster.pack(bus.max_bytes(), &response).await.map(respond)
            });
        }
    }

    async fn receive(&self, body: &[u8]) -> Result<Option<Receipt>> {
        let mut parts = body.splitn(2, |byte| *byte == BEFORE_SECRETS);
        let Envelope { address, fence, mut command } = self.unpack(parts.next().unwrap_or_default()).await?;
        if let (Command::Deliver(delivery), Some(secrets)) = (&mut command, parts.next()) {
            delivery.secrets = serde_json::from_slice(secrets).map_err(|_| garbled("its secrets are no JSON"))?;
        }
        let (registry, (responder, receipt)) = (&self.node.registry, Responder::new());
        let meant = |lease: Lease| lease.fence == fence && self.is_certain_of(lease);
        match registry.post_if(&Address::from_qualified(&address)?, meant, registry.mail(command, responder)) {
            Some(_) => Ok(None),
            None => receipt.await.map(Some),
        }
    }

    /// What is too large for the bus goes through the store.
    async fn pack(&self, room: usize, value: &impl Serialize) -> Result<Vec<u8>> {
        let body = serde_json::to_vec(value).map_err(garbled)?;
        if body.len() <= room {
            return Ok(body);
        }
        let id = Id::fresh();
        self.directory.post_parcel(id, body).await?;
        Ok([PARCEL, id.to_string().as_bytes()].concat())
    }

    async fn unpack<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T> {
        let Some(id) = body.strip_prefix(PARCEL) else { return serde_json::from_slice(body).map_err(garbled) };
        let id = String::from_utf8_lossy(id).parse().map_err(garbled)?;
        let parcel = self.directory.collect_parcel(id).await?.ok_or_else(|| garbled("its parcel is gone"))?;
        serde_json::from_slice(&parcel).map_err(garbled)
    }
}

fn garbled(cause: impl std::fmt::Display) -> Error {
    Error::new(Code::Store, format_args!("a message between nodes cannot be read: {cause}"))
}
